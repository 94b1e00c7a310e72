// A pool's main limit, which is either a number in its pool state or `auto` in its annex.
#ifndef CORE_THROTTLE_MAIN_RATE_H
#define CORE_THROTTLE_MAIN_RATE_H

#include "core/throttle/annex.h"
#include "core/throttle/pool_state.h"

// After pool_state_init. It leaves the annex untouched unless a setting is about `auto`.
void main_rate_init(struct pool_state *pool_state, struct annex *annex,
                    const struct settings *settings);

// `rate` may be RATE_AUTO.
void main_rate_set(struct pool_state *pool_state, struct annex *annex, enum direction direction,
                   uint64_t rate, int64_t now_ns);

static inline bool main_rate_is_auto(const struct annex *annex, enum direction direction)
{
    return annex_has(annex, FEATURE_AUTO) && auto_rate_is_on(&annex->auto_pair.way[direction]);
}

// RATE_AUTO if that is what sets the source's `rate`, and else `rate`.
static inline uint64_t main_rate_as_set(const struct annex *annex, enum direction direction,
                                        uint64_t rate)
{
    return main_rate_is_auto(annex, direction) ? RATE_AUTO : rate;
}

// As they were given. Both directions have the same.
struct auto_bounds main_rate_bounds(const struct annex *annex);
void main_rate_set_bounds(struct annex *annex, const struct auto_bounds *bounds);

#endif
