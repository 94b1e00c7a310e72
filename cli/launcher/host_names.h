// What the launcher says about the host names in rules and exceptions.
#ifndef CLI_LAUNCHER_HOST_NAMES_H
#define CLI_LAUNCHER_HOST_NAMES_H

#include "cli/launcher/launcher.h"

// For --explain, which alone looks names up. The first takes a name in place of an address too.
bool host_names_parse_peer(const char *typed, struct endpoint *peer, struct text *why);
void host_names_explain(const struct settings *settings, struct text *text);

// The first says whether the launcher must stay for the second, once the command has ended.
bool host_names_may_warn(const struct job *job);
void host_names_warn_unmatched(const struct job *job);

#endif
