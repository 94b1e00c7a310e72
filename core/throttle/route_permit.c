#include "core/throttle/route_permit.h"

#include "core/throttle/throttle.h"

enum quota_answer route_hold_quota(const struct route *route, enum direction direction,
                                   uint64_t bytes, bool whole, struct permit *permit)
{
    unsigned pools = route_quotas(route, direction);
    if (pools != 0)
        pools &= ~throttle_uncounted(route->throttle, direction);
    enum quota_answer answer =
        quota_hold_take(&permit->quota, &route->throttle->quotas, pools, direction, bytes, whole);
    if (answer == QUOTA_GRANTED)
        permit->bytes = permit->quota.bytes;
    return answer;
}

bool route_quota_is_spent(const struct route *route, enum direction direction)
{
    struct permit probe = {0};
    enum quota_answer answer = route_hold_quota(route, direction, 1, false, &probe);
    permit_release(&probe);
    return answer == QUOTA_SPENT;
}

enum quota_answer route_acquire(const struct route *route, struct flow *flow, uint64_t bytes,
                                bool whole, struct permit *permit)
{
    *permit = (struct permit){0};
    if (route_quota_is_spent(route, flow->direction))
        return QUOTA_SPENT;
    throttle_tick(route->throttle);
    *permit = flow_take(flow, bytes, whole);
    if (permit->bytes == 0)
        *permit = flow_acquire(flow, bytes, whole);
    if (permit->bytes == 0)
        return QUOTA_GRANTED;
    enum quota_answer answer =
        route_hold_quota(route, flow->direction, permit->bytes, whole, permit);
    if (answer != QUOTA_GRANTED)
        permit_release(permit);
    return answer;
}

void route_count_everywhere(const struct route *route, enum direction direction, unsigned count,
                            uint64_t bytes)
{
    const struct route_direction *side = &route->direction[direction];
    for (unsigned i = 0; count & COUNTS_JOBS && i < route->refiller->summed_count; i++) {
        const struct summed_job *job = &route->refiller->summed[i];
        if (LOAD_RELAXED(&side->pools) >> job->pool & 1 && summed_job_runs(job))
            ADD_RELAXED(&job->meter->bytes[direction], bytes);
    }
    for (unsigned i = 0; i < count % COUNTS_PEERS; i++)
        ADD_RELAXED(side->counters[i], bytes);
    for (unsigned i = 0; count & COUNTS_PEERS && i < POOLS_MAX; i++) {
        const struct limiter_pair *pair = side->pairs[i][PER_HOST];
        if (pair || (pair = side->pairs[i][PER_CLIENT]))
            peers_count_bytes(pair, direction, bytes);
    }
}

void route_count_for_peer(const struct route *route, enum direction direction,
                          const struct peer_mark *peer, uint64_t bytes)
{
    struct peer_list lists[PEER_LISTS_MAX];
    for (size_t i = route_peer_lists(route, direction, lists); i-- > 0;)
        peer_totals_add(lists[i].totals, LOAD_RELAXED(&peer->tag), lists[i].job, direction, bytes);
}
