// Receives the calls that the filters stop, and sends each to its handler.
#ifndef CLI_RELAY_MAIN_DISPATCH_H
#define CLI_RELAY_MAIN_DISPATCH_H

#include "cli/relay/job/step.h"
#include "core/settings/settings.h"

// `prepare` is called before each call is served. Returns NULL, or what went wrong with errno set.
const char *dispatch_open(const struct settings *settings, const char *(*prepare)(void));

// Whether the calls come from a relay around this one. It then has one step.
bool dispatch_is_nested(void);

// Takes over the listener, which is -1 in a nested relay.
bool dispatch_watch(struct step *step, int listener);

#endif
