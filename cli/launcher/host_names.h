// What the launcher says about the host names in rules and exceptions.
#ifndef CLI_LAUNCHER_HOST_NAMES_H
#define CLI_LAUNCHER_HOST_NAMES_H

#include "cli/launcher/launcher.h"

// For --explain, which alone looks names up. The first takes a name in place of an address too.
bool host_names_parse_peer(const char *typed, struct endpoint *peer, struct text *why);
void host_names_explain(const struct settings *settings, struct text *text);

// Once the command has ended.
void host_names_warn_unmatched(const struct job *job);

#endif
