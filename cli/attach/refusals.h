// The settings that need a hand in each socket, which the kernel's buckets do not give.
#ifndef CLI_ATTACH_REFUSALS_H
#define CLI_ATTACH_REFUSALS_H

#include "cli/launcher/launcher.h"

// Exits if one is given.
void refuse_settings(const struct job *job);

// The flag of one that a pool has now, or NULL.
const char *refused_in_pools(const struct throttle *throttle);

#endif
