// The clocks of the launcher, the relay and bwthrottlectl.
#ifndef CLI_SYS_CLOCK_H
#define CLI_SYS_CLOCK_H

#include <time.h>

#include "core/base/limit.h"

static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline int64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

static inline int64_t clock_wall_ns(void)
{
    return clock_read_ns(CLOCK_REALTIME);
}

#endif
