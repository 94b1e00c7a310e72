// All that the members of a pool have in common. A private pool keeps one to itself.
#ifndef CORE_THROTTLE_POOL_STATE_H
#define CORE_THROTTLE_POOL_STATE_H

#include "core/auto/auto_rate.h"
#include "core/cap/cap.h"
#include "core/network/network_state.h"
#include "core/settings/settings.h"
#include "core/supply/job.h"
#include "core/supply/rate_source.h"
#include "core/throttle/lease.h"
#include "core/throttle/live_rules.h"
#include "core/throttle/marks.h"
#include "core/tokens/peer_totals.h"
#include "core/tokens/quota.h"

#define POLICY_TEXTS 3
#define FLEET_BOARD_WORDS 16384

// What a program must know of a pool to obey it. One that finds a bit it does not know refuses the
// pool. The numbers are stored.
enum feature {
    FEATURE_AUTO = 1 << 1,
    FEATURE_LINK = 1 << 2,
    FEATURE_CAP = 1 << 3,
    FEATURE_RULES = 1 << 4,
};

#define FEATURES_KNOWN ((uint64_t)(FEATURE_AUTO | FEATURE_LINK | FEATURE_CAP | FEATURE_RULES))

// Part of the shared pool's stored layout: no pointers, alike for 32-bit and 64-bit programs, and
// safe whatever another process writes into it. Each feature has a room, which is zero until it is
// used. Only the rules and rooms in use are ever touched.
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

    // These three serve only a pool in a file.
    char text[POLICY_TEXTS * POLICY_TEXT_MAX]; // RULES, EXCEPT and SCHEDULE as typed, end to end
    _Alignas(8) _Atomic uint64_t fleet_board[FLEET_BOARD_WORDS]; // with a version of its own
    _Atomic uint32_t pid_namespace_of_slot[JOB_BOARD_SLOTS];     // inodes

    union {
        struct live_rules live_rules;
        char live_rules_room[19200];
    };
    _Alignas(8) _Atomic uint64_t required;
    uint64_t reserved_after_required[31];
    union {
        struct job_board board;
        char jobs_room[7936];
    };
    union {
        struct auto_pair auto_pair;
        char auto_room[8192];
    };
    union {
        struct network_state network;
        char link_room[1024];
    };
    union {
        struct cap cap;
        char cap_room[7168];
    };
    struct marks marks;
    struct peer_totals peer_totals;
};

static inline bool pool_has(const struct pool_state *pool_state, enum feature feature)
{
    return (atomic_load_explicit(&pool_state->required, memory_order_acquire) & feature) != 0;
}

// After its room has been filled in. A bit is never cleared.
static inline void pool_require(struct pool_state *pool_state, enum feature feature)
{
    atomic_fetch_or_explicit(&pool_state->required, feature, memory_order_release);
}

// Whether traffic has to pass a relay. It leaves the room's page alone until that is in use.
static inline bool pool_has_network(const struct pool_state *pool_state)
{
    return pool_has(pool_state, FEATURE_LINK) && network_state_is_on(&pool_state->network);
}

// It leaves an outage as it is.
void pool_set_network(struct pool_state *pool_state, const struct network *network);

// Copies the first `rule_count` rules and the rooms in use, and touches no other. A copy has no
// jobs.
void pool_state_copy(struct pool_state *to, const struct pool_state *from, size_t rule_count);

// Sets every limit from `settings`. The memory is zeroed or was a pool state before.
void pool_state_init(struct pool_state *pool_state, const struct settings *settings);

// A reader may see a change half made, for the moment that it takes.
struct quota_scope pool_state_quota_scope(const struct pool_state *pool_state);

// Gives `main` the timetable's rates if a new period has begun, so a limit set by hand holds until
// then. Call it before reading or setting `main`: idle members do not. It needs no lock, and does
// nothing for an empty timetable or under a lease.
void pool_state_follow_schedule(struct pool_state *pool_state, const struct schedule *schedule,
                                int64_t wall_ns, int64_t now_ns);

#endif
