#include "core/retry/destination.h"

#include <string.h>

#define HINT_SETS (DESTINATIONS_MAX / 2)
#define HINT_WAYS 7

// Eviction walks the whole table, so it frees many entries at once.
#define EVICTION_BATCH (DESTINATIONS_MAX / 64)

// Written under the lock.
struct hint_set {
    struct destination *_Atomic ways[HINT_WAYS];
    _Atomic uint32_t overflow; // entries of this set that no way points to
};

// What is lost by forgetting an entry, least first.
enum worth {
    WORTH_FULL_AND_QUIET,
    WORTH_FULL,
    WORTH_SPENT_AND_QUIET,
    WORTH_SPENT,
};

void destinations_init(struct destinations *destinations, const struct retry_settings *settings,
                       const struct platform *platform)
{
    *destinations = (struct destinations){
        .settings = settings, .platform = platform, .slab = SLAB_OF(struct destination)};
}

bool destination_hold(struct destination *destination)
{
    uint32_t holds = LOAD_RELAXED(&destination->holds);
    while (holds > 0) {
        // Acquires what add() wrote.
        if (atomic_compare_exchange_weak_explicit(&destination->holds, &holds, holds + 1,
                                                  memory_order_acquire, memory_order_relaxed))
            return true;
    }
    return false;
}

void destination_release(struct destination *destination)
{
    // Orders this holder's reads before the entry's reuse.
    atomic_fetch_sub_explicit(&destination->holds, 1, memory_order_release);
}

int destination_recent_error(const struct destination *destination,
                             const struct retry_settings *settings, int64_t now_ns)
{
    int error = atomic_load_explicit(&destination->error, memory_order_acquire);
    int64_t age_ns = max_i64(0, now_ns - LOAD_RELAXED(&destination->failed_ns));
    return (uint64_t)age_ns < settings->window_ns ? error : 0;
}

// NULL until the first entry is added.
static struct hint_set *set_of(const struct destinations *destinations, const struct endpoint *peer)
{
    struct hint_set *hints = atomic_load_explicit(&destinations->hints, memory_order_acquire);
    if (!hints)
        return NULL;
    unsigned hash;
    HASH_VALUE(peer, sizeof *peer, hash);
    return &hints[hash % HINT_SETS];
}

// Locked. False if no way holds `from`.
static bool replace_hint(struct hint_set *set, struct destination *from, struct destination *to)
{
    for (size_t i = 0; i < HINT_WAYS; i++) {
        if (LOAD_RELAXED(&set->ways[i]) == from) {
            atomic_store_explicit(&set->ways[i], to, memory_order_release);
            return true;
        }
    }
    return false;
}

static struct destination *find_by_hint(struct hint_set *set, const struct endpoint *peer)
{
    for (size_t i = 0; i < HINT_WAYS; i++) {
        struct destination *hint = atomic_load_explicit(&set->ways[i], memory_order_acquire);
        if (!hint || !destination_hold(hint))
            continue;
        if (memcmp(&hint->peer, peer, sizeof *peer) == 0)
            return hint;
        destination_release(hint);
    }
    return NULL;
}

// Locked.
static struct destination *find_in_table(struct destinations *destinations,
                                         const struct endpoint *peer)
{
    struct destination *found;
    HASH_FIND(hh, destinations->table, peer, sizeof *peer, found);
    return found && destination_hold(found) ? found : NULL;
}

static enum worth worth_of(struct destination *destination, const struct retry_settings *settings,
                           int64_t now_ns)
{
    bool is_quiet = destination_recent_error(destination, settings, now_ns) == 0;
    if (budget_refill(&destination->budget, settings, now_ns) == settings->capacity)
        return is_quiet ? WORTH_FULL_AND_QUIET : WORTH_FULL;
    return is_quiet ? WORTH_SPENT_AND_QUIET : WORTH_SPENT;
}

// Locked. False if someone holds the entry.
static bool evict(struct destinations *destinations, struct destination *destination)
{
    uint32_t table_only = 1;
    if (!atomic_compare_exchange_strong_explicit(&destination->holds, &table_only, 0,
                                                 memory_order_acquire, memory_order_relaxed))
        return false;
    struct hint_set *set = set_of(destinations, &destination->peer);
    if (!replace_hint(set, destination, NULL))
        STORE_RELAXED(&set->overflow, LOAD_RELAXED(&set->overflow) - 1);
    HASH_DELETE(hh, destinations->table, destination);
    slab_free(&destinations->slab, destination);
    return true;
}

// Locked.
static void make_room(struct destinations *destinations, int64_t now_ns)
{
    size_t wanted = EVICTION_BATCH;
    for (int worth = WORTH_FULL_AND_QUIET; worth <= WORTH_SPENT; worth++) {
        struct destination *next = destinations->table;
        while (next && wanted > 0) {
            struct destination *destination = next;
            next = destination->hh.next;
            if ((int)worth_of(destination, destinations->settings, now_ns) <= worth)
                wanted -= evict(destinations, destination);
        }
    }
}

// Locked.
static bool map_hints(struct destinations *destinations)
{
    if (!LOAD_RELAXED(&destinations->hints))
        atomic_store_explicit(&destinations->hints, arena_map(HINT_SETS * sizeof(struct hint_set)),
                              memory_order_release);
    return LOAD_RELAXED(&destinations->hints) != NULL;
}

// Locked.
static struct destination *add(struct destinations *destinations, const struct endpoint *peer,
                               int64_t now_ns)
{
    if (HASH_COUNT(destinations->table) >= DESTINATIONS_MAX)
        make_room(destinations, now_ns);
    struct destination *added = map_hints(destinations) ? slab_alloc(&destinations->slab) : NULL;
    if (!added)
        return NULL;
    added->peer = *peer;
    HASH_ADD(hh, destinations->table, peer, sizeof added->peer, added);
    if (!added->hh.tbl) {
        slab_free(&destinations->slab, added);
        return NULL;
    }
    budget_init(&added->budget, destinations->settings, now_ns);
    STORE_RELAXED(&added->error, 0);
    STORE_RELAXED(&added->is_exhausted, false);
    STORE_RELAXED(&added->pardon_until_ns, 0);
    atomic_store_explicit(&added->holds, 2, memory_order_release); // the table's and the caller's

    struct hint_set *set = set_of(destinations, peer);
    if (!replace_hint(set, NULL, added))
        ADD_RELAXED(&set->overflow, 1);
    return added;
}

struct destination *destination_find(struct destinations *destinations, const struct endpoint *peer)
{
    struct hint_set *set = set_of(destinations, peer);
    if (!set)
        return NULL;
    struct destination *found = find_by_hint(set, peer);
    if (found || LOAD_RELAXED(&set->overflow) == 0)
        return found;
    destinations->platform->lock();
    found = find_in_table(destinations, peer);
    destinations->platform->unlock();
    return found;
}

struct destination *destination_find_or_add(struct destinations *destinations,
                                            const struct endpoint *peer, int64_t now_ns)
{
    struct destination *found = destination_find(destinations, peer);
    if (found)
        return found;
    destinations->platform->lock();
    found = find_in_table(destinations, peer);
    if (!found)
        found = add(destinations, peer, now_ns);
    destinations->platform->unlock();
    return found;
}
