#ifndef CORE_OS_ZONE_LOAD_H
#define CORE_OS_ZONE_LOAD_H

#include "core/policy/zone.h"

// Takes the values of TZ and TZDIR, NULL when unset, and reads the zone's file as libc would.
// For a TZ that names no zone it gives false and UTC. Leaves errno alone.
bool zone_load(struct zone *zone, const char *tz, const char *tzdir, int64_t utc_s);

#endif
