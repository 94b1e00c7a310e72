// The destinations that have failed, each with its budget. One that never failed needs no entry:
// its budget is full.
//
// The uthash table owns the entries, under the platform's lock. That lock may cost system calls, so
// lookups go through hints: sets of pointers, indexed by the same hash and read without a lock.
// Only a set that has overflowed sends a lookup to the table: about one in a thousand when it is
// full.
#ifndef CORE_RETRY_DESTINATION_H
#define CORE_RETRY_DESTINATION_H

#include "core/base/hash.h"
#include "core/base/platform.h"
#include "core/policy/endpoint.h"
#include "core/retry/budget.h"

#define DESTINATIONS_MAX 65536

// Slab memory, so a stale pointer still leads to a destination. Nothing but `holds` may be touched
// without a hold, and a held entry is not evicted.
struct destination {
    _Atomic uint32_t holds; // 0 when free; the table has one
    struct endpoint peer;
    struct budget budget;
    _Atomic int64_t failed_ns;
    _Atomic int error;         // of the last real attempt; stored after failed_ns, with release
    _Atomic bool is_exhausted; // it has refused since the last success

    // The last failure, if it may yet turn out to be a lost race.
    _Atomic int64_t pardon_until_ns;
    _Atomic uint64_t pardon_cost;
    UT_hash_handle hh;
};

struct destinations {
    const struct retry_settings *settings;
    const struct platform *platform;
    struct hint_set *_Atomic hints; // mapped with the first entry
    struct destination *table;      // oldest first
    struct slab slab;
};

void destinations_init(struct destinations *destinations, const struct retry_settings *settings,
                       const struct platform *platform);

// Both return the entry held, or NULL: for want of one, or of memory. A full table makes room.
struct destination *destination_find(struct destinations *destinations,
                                     const struct endpoint *peer);
struct destination *destination_find_or_add(struct destinations *destinations,
                                            const struct endpoint *peer, int64_t now_ns);

// False if the entry is free. It may have been reused for another peer, so check `peer` next.
bool destination_hold(struct destination *destination);
void destination_release(struct destination *destination);

// The last real attempt's error if it failed within the window, so that the next is a retry; or 0.
int destination_recent_error(const struct destination *destination,
                             const struct retry_settings *settings, int64_t now_ns);

#endif
