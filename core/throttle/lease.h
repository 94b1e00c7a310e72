// A main limit that holds only for a while. A fleet agent keeps renewing it. The members enforce
// its end themselves, so a host whose agent was killed keeps neither a large nor a tiny share.
#ifndef CORE_THROTTLE_LEASE_H
#define CORE_THROTTLE_LEASE_H

#include "core/base/base.h"
#include "core/supply/rate_source.h"

#define LEASE_NS (2 * NS_PER_S)

// Part of the shared pool's stored layout: 24 bytes. All zeros is no lease.
struct lease {
    _Alignas(8) _Atomic int64_t until_ns;
    _Atomic uint64_t fallback[DIRECTIONS]; // the most that is allowed from then on
};

// If so, read the clock and call lease_enforce.
static inline bool lease_is_held(const struct lease *lease)
{
    return LOAD_RELAXED(&lease->until_ns) != 0;
}

void lease_renew(struct lease *lease, int64_t until_ns, const uint64_t fallback[DIRECTIONS]);
void lease_clear(struct lease *lease);

// Once the lease has run out, lowers `sources` to the fallback. LEASE_NS later, when the leases of
// all other hosts have run out too, it raises them to the fallback. It needs no lock.
void lease_enforce(struct lease *lease, struct rate_source sources[DIRECTIONS], int64_t now_ns);

#endif
