// The destinations that have failed, each with its budget. One that never failed needs no entry:
// its budget is full. Every function, and every use of an entry, needs the platform's lock.
#ifndef CORE_RETRY_DESTINATION_H
#define CORE_RETRY_DESTINATION_H

#include "core/base/hash.h"
#include "core/policy/endpoint.h"
#include "core/retry/budget.h"

#define DESTINATIONS_MAX 65536

// Slab memory, so a pointer to one that was evicted still leads to a destination.
struct destination {
    struct endpoint peer;
    struct budget budget;
    int64_t failed_ns;
    int error;         // of the last real attempt
    bool is_exhausted; // it has refused since the last success

    // The last failure, if it may yet turn out to be a lost race.
    int64_t pardon_until_ns;
    uint64_t pardon_cost;
    UT_hash_handle hh;
};

struct destinations {
    const struct retry_settings *settings;
    struct destination *table; // oldest first
    struct slab slab;
};

void destinations_init(struct destinations *destinations, const struct retry_settings *settings);

// Both return NULL for want of an entry, or of memory. A full table makes room.
struct destination *destination_find(struct destinations *destinations,
                                     const struct endpoint *peer);
struct destination *destination_find_or_add(struct destinations *destinations,
                                            const struct endpoint *peer, int64_t now_ns);

// The last real attempt's error if it failed within the window, so that the next is a retry; or 0.
int destination_recent_error(const struct destination *destination,
                             const struct retry_settings *settings, int64_t now_ns);

#endif
