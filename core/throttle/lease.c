#include "core/throttle/lease.h"

_Static_assert(sizeof(struct lease) == 24, "the shared pool's layout depends on it");

void lease_renew(struct lease *lease, int64_t until_ns, const uint64_t fallback[DIRECTIONS])
{
    for (int direction = 0; direction < DIRECTIONS; direction++)
        STORE_RELAXED(&lease->fallback[direction], fallback[direction]);
    // Release, so that whoever sees this end also sees its fallback.
    atomic_store_explicit(&lease->until_ns, until_ns, memory_order_release);
}

void lease_clear(struct lease *lease)
{
    STORE_RELAXED(&lease->until_ns, 0);
}

static bool exceeds(uint64_t rate, uint64_t most)
{
    return rate == RATE_UNLIMITED || rate > most;
}

static bool falls_short(uint64_t rate, uint64_t due)
{
    return rate != RATE_UNLIMITED && rate < due;
}

static void move_to_fallback(struct lease *lease, struct rate_source sources[DIRECTIONS],
                             bool (*is_off)(uint64_t rate, uint64_t fallback), int64_t now_ns)
{
    for (int direction = 0; direction < DIRECTIONS; direction++) {
        struct rate_source *source = &sources[direction];
        uint64_t rate = LOAD_RELAXED(&source->rate);
        uint64_t fallback = LOAD_RELAXED(&lease->fallback[direction]);
        if (rate != RATE_PAUSED && fallback != RATE_UNLIMITED && is_off(rate, fallback))
            rate_source_set_rate(source, fallback, now_ns);
    }
}

void lease_enforce(struct lease *lease, struct rate_source sources[DIRECTIONS], int64_t now_ns)
{
    int64_t until_ns = atomic_load_explicit(&lease->until_ns, memory_order_acquire);
    if (until_ns == 0 || now_ns < until_ns)
        return;
    move_to_fallback(lease, sources, exceeds, now_ns);
    // In this order, a member that is killed on the way leaves a limit that is too low, not too
    // high.
    if (now_ns - LEASE_NS >= until_ns &&
        atomic_compare_exchange_strong(&lease->until_ns, &until_ns, 0))
        move_to_fallback(lease, sources, falls_short, now_ns);
}
