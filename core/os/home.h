// The user's home directory.
#ifndef CORE_OS_HOME_H
#define CORE_OS_HOME_H

#include <sys/types.h>

#include "core/base/text.h"

// Adds the account's, as the system has it. Only an account that /etc/passwd lacks brings in NSS,
// which allocates and may load libraries or use the network.
bool home_of_account(struct text *path, uid_t user);

// Adds `variable`, the value of HOME, if that is an absolute path, and otherwise the account's. A
// system service has no HOME. False if there is neither.
bool home_find(struct text *path, const char *variable, uid_t user);

// Whether a sandbox, such as systemd's ProtectHome=, seems to have put something in its place.
bool home_is_hidden(const char *path);

#endif
