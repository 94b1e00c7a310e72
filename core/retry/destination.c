#include "core/retry/destination.h"

// Eviction walks the whole table, so it frees many entries at once.
#define EVICTION_BATCH (DESTINATIONS_MAX / 64)

// What is lost by forgetting an entry, least first.
enum worth {
    WORTH_FULL_AND_QUIET,
    WORTH_FULL,
    WORTH_SPENT_AND_QUIET,
    WORTH_SPENT,
};

void destinations_init(struct destinations *destinations, const struct retry_settings *settings)
{
    *destinations =
        (struct destinations){.settings = settings, .slab = SLAB_OF(struct destination)};
}

int destination_recent_error(const struct destination *destination,
                             const struct retry_settings *settings, int64_t now_ns)
{
    int64_t age_ns = max_i64(0, now_ns - destination->failed_ns);
    return (uint64_t)age_ns < settings->window_ns ? destination->error : 0;
}

static enum worth worth_of(struct destination *destination, const struct retry_settings *settings,
                           int64_t now_ns)
{
    bool is_quiet = destination_recent_error(destination, settings, now_ns) == 0;
    if (budget_refill(&destination->budget, settings, now_ns) == settings->capacity)
        return is_quiet ? WORTH_FULL_AND_QUIET : WORTH_FULL;
    return is_quiet ? WORTH_SPENT_AND_QUIET : WORTH_SPENT;
}

static void make_room(struct destinations *destinations, int64_t now_ns)
{
    size_t wanted = EVICTION_BATCH;
    for (int worth = WORTH_FULL_AND_QUIET; worth <= WORTH_SPENT; worth++) {
        struct destination *next = destinations->table;
        while (next && destinations->table && wanted > 0) {
            struct destination *destination = next;
            next = destination->hh.next;
            if ((int)worth_of(destination, destinations->settings, now_ns) > worth)
                continue;
            HASH_DELETE(hh, destinations->table, destination);
            slab_free(&destinations->slab, destination);
            wanted--;
        }
    }
}

struct destination *destination_find(struct destinations *destinations, const struct endpoint *peer)
{
    struct destination *found;
    HASH_FIND(hh, destinations->table, peer, sizeof *peer, found);
    return found;
}

struct destination *destination_find_or_add(struct destinations *destinations,
                                            const struct endpoint *peer, int64_t now_ns)
{
    struct destination *destination = destination_find(destinations, peer);
    if (destination)
        return destination;
    if (HASH_COUNT(destinations->table) >= DESTINATIONS_MAX)
        make_room(destinations, now_ns);
    destination = slab_alloc(&destinations->slab);
    if (!destination)
        return NULL;
    *destination = (struct destination){.peer = *peer};
    budget_init(&destination->budget, destinations->settings, now_ns);
    HASH_ADD(hh, destinations->table, peer, sizeof destination->peer, destination);
    if (destination->hh.tbl)
        return destination;
    slab_free(&destinations->slab, destination);
    return NULL;
}
