// Receives the calls that the filter stops, and sends each to its handler.
#ifndef CLI_RELAY_DISPATCH_H
#define CLI_RELAY_DISPATCH_H

#include "core/settings/settings.h"

// `passed_on` is -1, or the pipe by which an outer relay sends this one its calls.
bool dispatch_open(const struct settings *settings, int listener, int passed_on);

#endif
