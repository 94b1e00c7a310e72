// All that the members of a pool have in common. A private pool keeps one to itself.
#ifndef CORE_THROTTLE_POOL_STATE_H
#define CORE_THROTTLE_POOL_STATE_H

#include "core/settings/settings.h"
#include "core/supply/rate_source.h"
#include "core/throttle/annex.h"
#include "core/throttle/lease.h"
#include "core/tokens/quota.h"

// Part of the shared pool's stored layout: no pointers, alike for 32-bit and 64-bit programs, and
// safe whatever another process writes into it. Only the rules in use are ever touched.
//
// A byte is counted in one source: its rule's, or else `main`.
struct pool_state {
    struct rate_source main[DIRECTIONS];
    struct quota quota;
    _Atomic int64_t period; // the timetable's period that was last applied to `main`
    struct lease lease;
    struct quota_scope quota_scope; // read it with pool_state_quota_scope
    uint64_t reserved;
    struct zone zone; // its creator's, so that all members read one wall clock
    uint64_t reserved_after_zone[6];
    struct rate_source rules[RULES_MAX][DIRECTIONS];
};

// Sets every limit from `settings`. The memory is zeroed or was a pool state before.
void pool_state_init(struct pool_state *pool_state, const struct settings *settings);

// A reader may see a change half made, for the moment that it takes.
struct quota_scope pool_state_quota_scope(const struct pool_state *pool_state);

// Gives `main` the timetable's rates if a new period has begun, so a limit set by hand holds until
// then. Call it before reading or setting `main`: idle members do not. It needs no lock, and does
// nothing for an empty timetable or under a lease.
void pool_state_follow_schedule(struct pool_state *pool_state, struct annex *annex,
                                const struct schedule *schedule, int64_t wall_ns, int64_t now_ns);

#endif
