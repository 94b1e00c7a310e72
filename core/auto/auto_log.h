// What `auto` says.
#ifndef CORE_AUTO_AUTO_LOG_H
#define CORE_AUTO_AUTO_LOG_H

#include "core/auto/governor.h"

// Warnings that it has nothing to go by: no round trips, or only those of loopback peers.
void auto_log_blind(enum direction direction, uint64_t rate);
void auto_log_local(enum direction direction, uint64_t most);

void auto_log_step(enum direction direction, const struct governor *governor,
                   const struct observation *seen);

#endif
