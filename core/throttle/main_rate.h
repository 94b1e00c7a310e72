// A pool's main limit, which is either a number or `auto`.
#ifndef CORE_THROTTLE_MAIN_RATE_H
#define CORE_THROTTLE_MAIN_RATE_H

#include "core/throttle/pool_state.h"

// For pool_state_init. It leaves the room of `auto` untouched unless a setting is about that.
void main_rate_init(struct pool_state *pool_state, const struct settings *settings);

// `rate` may be RATE_AUTO.
void main_rate_set(struct pool_state *pool_state, enum direction direction, uint64_t rate,
                   int64_t now_ns);

static inline bool main_rate_is_auto(const struct pool_state *pool_state, enum direction direction)
{
    return pool_has(pool_state, FEATURE_AUTO) &&
           auto_rate_is_on(&pool_state->auto_pair.way[direction]);
}

// RATE_AUTO if that is what sets the source's `rate`, and else `rate`.
static inline uint64_t main_rate_as_set(const struct pool_state *pool_state,
                                        enum direction direction, uint64_t rate)
{
    return main_rate_is_auto(pool_state, direction) ? RATE_AUTO : rate;
}

// As they were given. Both directions have the same.
struct auto_bounds main_rate_bounds(const struct pool_state *pool_state);
void main_rate_set_bounds(struct pool_state *pool_state, const struct auto_bounds *bounds);

#endif
