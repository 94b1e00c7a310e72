// What leads a process to an ancestor's pool: one variable for each pool, with its name and its
// limits, so that a descendant that cannot reach the pool still knows the rate.
#ifndef CORE_MEMBERSHIP_POOL_REF_H
#define CORE_MEMBERSHIP_POOL_REF_H

#include <sys/types.h>

#include "core/throttle/pool_state.h"

// Launchers take levels from 1, outermost first. Level 0 goes with the variable POOL.
#define POOL_REF_LEVELS 5
// The job's own limits go with POOL too. A launcher gives them the next level instead.
#define OWN_POOL_LEVEL POOL_REF_LEVELS
#define POOL_REF_PREFIX SETTING_PREFIX "_"
#define POOL_REF_NAME_SIZE 32
#define POOL_REF_SIZE 512

enum pool_ref_flag {
    POOL_REF_UNNAMED = 1,
    POOL_REF_WARNED = 2,         // an ancestor has said that the pool is out of reach
    POOL_REF_RELAYED = 4,        // a relay charges the traffic to this pool already
    POOL_REF_OWN_QUOTA_RATE = 8, // `quota_rate` is the job's, and without one it stops at the quota
};

struct pool_ref {
    char name[POOL_NAME_MAX + 1];
    uint64_t user;
    uint64_t flags;
    uint64_t rate[DIRECTIONS];
    struct burst burst;
    uint64_t quota; // what is left; 0 for none
    uint64_t quota_rate[DIRECTIONS];
    uint64_t inode; // of its file; 0 if unknown
    // The job's id, the terms that it began with, and the print of its settings.
    uint64_t job;
    uint64_t weight; // 0 if unknown
    uint64_t priority;
    uint64_t print;
    uint64_t auto_directions; // a bit for each in which `rate` is only what `auto` has found so far
    struct auto_bounds auto_bounds;
    uint64_t birth; // of a pool that has the limits of a job, which no namesake has; else 0
};

// SETTING_POOL names the pool reference itself. RULES, EXCEPT, SCHEDULE and the socket limits have
// a variable each beside it.
void pool_ref_variable(enum setting_id id, unsigned level, char name[POOL_REF_NAME_SIZE]);

// That variable's value, or NULL.
const char *pool_ref_find(char *const *envp, enum setting_id id, unsigned level);

bool pool_ref_parse(struct pool_ref *ref, const char *value);
void pool_ref_spell(const struct pool_ref *ref, struct text *value);

// Takes the limits as they are now.
void pool_ref_update(struct pool_ref *ref, const struct pool_state *pool_state);

// Settings that give a pool the reference's limits. `envp` supplies the time zone.
bool pool_ref_settings(const struct pool_ref *ref, const struct policy_text *lists,
                       char *const *envp, struct settings *settings, struct text *why);

#endif
