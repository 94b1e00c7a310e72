// The one rule for whose limits apply, which docs/sharing.md has as a table. What a job typed is
// either its pool's, or goes into an unnamed pool of the job's own, and then both hold.
#ifndef CORE_SETTINGS_WHOSE_LIMITS_H
#define CORE_SETTINGS_WHOSE_LIMITS_H

#include "core/settings/settings.h"

// Settings that mean something only together.
enum limit_part {
    PART_RATES = 1 << 0, // the main limit or the timetable, with the rules, burst and `auto`
    PART_QUOTA = 1 << 1, // one that does not renew
    PART_NETWORK = 1 << 2,
    PART_EXCEPT = 1 << 3, // these free the job alone, wherever they are on show
};

enum pool_kind {
    POOL_OF_THIS_JOB, // it has no name, or this job starts it
    POOL_OF_ANOTHER_JOB,
    POOL_OF_THE_USER, // it is kept, or has a cap
};

// A pool as a job finds it.
struct pool_limits {
    enum pool_kind kind;
    uint64_t rate[DIRECTIONS]; // may be RATE_AUTO or RATE_PAUSED
    struct burst burst;
    struct auto_bounds auto_bounds;
    uint64_t quota;
    uint64_t quota_rate[DIRECTIONS];
    struct quota_scope quota_scope;
    struct network network;
    struct policy_text lists;
};

static inline enum pool_kind pool_kind_of(bool is_new, bool is_kept, bool has_cap)
{
    return is_kept || has_cap ? POOL_OF_THE_USER : is_new ? POOL_OF_THIS_JOB : POOL_OF_ANOTHER_JOB;
}

// The parts that need a pool of the job's own.
unsigned whose_limits(const struct settings *job, const struct pool_limits *pool);

// What a job may move past its pool's quota: 0 in both directions if it stops there. False where it
// shares the pool's own rate for that.
bool whose_quota_rate(const struct settings *job, const struct pool_limits *pool,
                      uint64_t rate[DIRECTIONS]);

// Settings with those parts alone, and the job's exceptions. They point into `job`.
void settings_select(struct settings *selected, const struct settings *job, unsigned parts);

// Whether it gives any part, or a term of a job.
bool settings_give_limits(const struct settings *settings);

// Equal settings have equal prints. The first covers what a pool of the job's own would hold, and
// the second the job's terms too.
uint64_t settings_print_limits(const struct settings *settings);
uint64_t settings_print(const struct settings *settings);

#endif
