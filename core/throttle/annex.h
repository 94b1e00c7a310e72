// What a pool has beyond its pool state: a room for each feature, untouched until that is used.
#ifndef CORE_THROTTLE_ANNEX_H
#define CORE_THROTTLE_ANNEX_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/auto/auto_rate.h"
#include "core/cap/cap.h"
#include "core/network/network_state.h"
#include "core/supply/job.h"
#include "core/throttle/live_rules.h"
#include "core/throttle/marks.h"
#include "core/tokens/peer_totals.h"

// What a program must know of a pool to obey it. One that finds a bit it does not know refuses the
// pool. The numbers are stored.
enum feature {
    FEATURE_AUTO = 1 << 1,
    FEATURE_LINK = 1 << 2,
    FEATURE_CAP = 1 << 3,
    FEATURE_RULES = 1 << 4,
};

#define ANNEX_RULES_ROOM 19200

#define FEATURES_KNOWN ((uint64_t)(FEATURE_AUTO | FEATURE_LINK | FEATURE_CAP | FEATURE_RULES))

// Part of the shared pool's stored layout, under the same terms as the pool state. Each feature has
// a room, which is zero until it is used.
struct annex {
    union {
        struct live_rules rules;
        char rules_room[ANNEX_RULES_ROOM];
    };
    _Alignas(8) _Atomic uint64_t required;
    uint64_t reserved[31];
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

static inline bool annex_has(const struct annex *annex, enum feature feature)
{
    return (atomic_load_explicit(&annex->required, memory_order_acquire) & feature) != 0;
}

// After its room has been filled in. A bit is never cleared.
static inline void annex_require(struct annex *annex, enum feature feature)
{
    atomic_fetch_or_explicit(&annex->required, feature, memory_order_release);
}

// Whether traffic has to pass a relay. It leaves the room's page alone until that is in use.
static inline bool annex_has_network(const struct annex *annex)
{
    return annex_has(annex, FEATURE_LINK) && network_state_is_on(&annex->network);
}

// It leaves an outage as it is.
void annex_set_network(struct annex *annex, const struct network *network);

// Copies the rooms that are in use, and touches no other. A copy has no jobs.
void annex_copy(struct annex *to, const struct annex *from);

#endif
