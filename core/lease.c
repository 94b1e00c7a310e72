#include "core/lease.h"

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
    if (most == RATE_UNLIMITED || rate == RATE_PAUSED)
        return false;
    return rate == RATE_UNLIMITED || rate > most;
}

void lease_enforce(struct lease *lease, struct source sources[DIRECTIONS], int64_t now_ns)
{
    int64_t until_ns = atomic_load_explicit(&lease->until_ns, memory_order_acquire);
    if (until_ns == 0 || now_ns < until_ns)
        return;
    for (int direction = 0; direction < DIRECTIONS; direction++) {
        struct source *source = &sources[direction];
        uint64_t fallback = LOAD_RELAXED(&lease->fallback[direction]);
        if (exceeds(LOAD_RELAXED(&source->rate), fallback))
            source_set_limit(source, fallback, source_burst(source), now_ns);
    }
    // Last, so that a member killed on the way leaves the work to the next.
    atomic_compare_exchange_strong_explicit(&lease->until_ns, &until_ns, 0, memory_order_relaxed,
                                            memory_order_relaxed);
}
