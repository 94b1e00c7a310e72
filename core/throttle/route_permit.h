// A permit's way along a route: tokens first, then the quotas, and after the call the counts.
#ifndef CORE_THROTTLE_ROUTE_PERMIT_H
#define CORE_THROTTLE_ROUTE_PERMIT_H

#include "core/throttle/route.h"

// Whether calls in this direction fail with EDQUOT.
bool route_quota_is_spent(const struct route *route, enum direction direction);

// Makes the permit hold `bytes` of every quota, or fewer unless `whole` is set, and cuts it to
// that.
enum quota_answer route_hold_quota(const struct route *route, enum direction direction,
                                   uint64_t bytes, bool whole, struct permit *permit);

// Locked. Every step up to the call, for a caller that does not sleep between them. The permit is
// for no bytes unless the answer is QUOTA_GRANTED, and then also if `flow` is left waiting.
enum quota_answer route_acquire(const struct route *route, struct flow *flow, uint64_t bytes,
                                bool whole, struct permit *permit);

void route_count_everywhere(const struct route *route, enum direction direction, unsigned count,
                            uint64_t bytes);

// Adds to the peer's totals alone, in each pool and job that counts the direction.
void route_count_for_peer(const struct route *route, enum direction direction,
                          const struct peer_mark *peer, uint64_t bytes);

// Records bytes that have passed, if the route is `counted`.
static inline void route_count(const struct route *route, enum direction direction,
                               const struct peer_mark *peer, uint64_t bytes)
{
    if (LIKELY(!route->counted))
        return;
    const struct route_direction *side = &route->direction[direction];
    if (LIKELY(!side->exempt))
        ADD_RELAXED(&route->refiller->meter->bytes[direction], bytes);
    // Acquire, so that the counters it covers are set.
    unsigned count = atomic_load_explicit(&side->counter_count, memory_order_acquire);
    if (LIKELY(count == 1))
        ADD_RELAXED(side->counters[0], bytes);
    else
        route_count_everywhere(route, direction, count, bytes);
    struct peer_total *first = LOAD_RELAXED(&peer->first);
    if (first == NULL || side->exempt)
        return;
    if (LIKELY(count == 1 && LOAD_RELAXED(&first->tag) == LOAD_RELAXED(&peer->tag)))
        ADD_RELAXED(&first->bytes[direction], bytes);
    else
        route_count_for_peer(route, direction, peer, bytes);
}

// After the call, which moved `used` bytes: claims them, releases the permit and counts them.
ALWAYS_INLINE void route_settle(const struct route *route, enum direction direction,
                                struct permit *permit, uint64_t used)
{
    const struct flow *flow = permit->flow;
    permit_claim_moved(permit, used);
    permit_release(permit);
    if (LIKELY(used > 0))
        route_count(route, direction, &flow->peer, used);
}

#endif
