// Which totals by peer a route's bytes go into.
#include "core/throttle/throttle.h"

size_t route_peer_lists(const struct route *route, enum direction direction,
                        struct peer_list lists[PEER_LISTS_MAX])
{
    const struct pool_view *views = route->throttle->pools;
    unsigned pools = LOAD_RELAXED(&route->direction[direction].pools);
    size_t count = 0;
    for (unsigned i = 0; pools >> i != 0; i++)
        if (pools >> i & 1 && views[i].shared)
            lists[count++] = (struct peer_list){&views[i].pool_state->peer_totals, WHOLE_POOL};
    for (unsigned i = 0; i < route->refiller->summed_count; i++) {
        const struct summed_job *job = &route->refiller->summed[i];
        if (pools >> job->pool & 1 && job->meter == &job->record->sum && summed_job_runs(job))
            lists[count++] = (struct peer_list){&views[job->pool].pool_state->peer_totals, job->id};
    }
    return count;
}

void route_mark_peer(const struct route *route, enum direction direction, const uint8_t address[16],
                     struct peer_mark *mark)
{
    struct peer_list lists[PEER_LISTS_MAX];
    struct peer_total *first = NULL;
    uint8_t client[16];
    address_of_client(address, client);
    for (size_t i = route_peer_lists(route, direction, lists); i-- > 0;)
        first = peer_totals_claim(lists[i].totals, client, lists[i].job);
    STORE_RELAXED(&mark->tag, first != NULL ? peer_tag_of(client) : 0);
    STORE_RELAXED(&mark->first, first);
}

bool route_counts_peers(const struct route *route)
{
    struct peer_list lists[PEER_LISTS_MAX];
    return route_peer_lists(route, UP, lists) > 0;
}
