// The shared pools of one process: those of the launchers around it, and the one that it names.
// The shim and the launcher both join through here. Nothing uses malloc or stdio.
#ifndef CORE_MEMBERSHIP_MEMBERSHIP_H
#define CORE_MEMBERSHIP_MEMBERSHIP_H

#include "core/membership/pool_ref.h"
#include "core/shared/shared.h"
#include "core/throttle/throttle.h"

// A process's place in one pool.
struct membership {
    struct pool_ref ref;
    unsigned level;
    bool created;
    struct shared_pool pool;       // `page` is NULL where the process limits itself alone
    struct pool_state *pool_state; // NULL where a relay does the limiting
    const struct policy *policy;
    struct policy_text lists; // the pool's, but for the exceptions, which are its job's
    const char *pool_except;  // those of the job that started the pool
    struct job_terms terms;   // of its job, as that began
};

struct memberships {
    struct shared_home home;
    const char *program;
    int64_t (*now_ns)(void);
    bool (*may_open)(void); // optional: false under a sandbox that may forbid it
    unsigned count;
    unsigned launchers;          // the first memberships, whose levels are 1 to this
    struct membership *joined;   // the pool that memberships_join led to, or NULL
    struct membership *own;      // the one with the job's own limits beside that, or NULL
    _Atomic int64_t followed_ns; // when it last looked whether the pools' files still exist
    struct membership entries[POOLS_MAX]; // outermost first
};

// Fills in the reference, the lists and the terms that the launcher at its `level` handed down.
bool membership_read_ref(struct membership *membership, char *const *envp, struct text *why);

// Joins the pool of each launcher. Where one is out of reach it warns, and takes the same limits
// from the environment. Set `program` and `now_ns` first.
bool memberships_inherit(struct memberships *memberships, char *const *envp, struct text *why);

struct job_request {
    const struct settings *settings;
    bool needs_pool; // an unnamed one, if the settings name none
    // Of further pools, to which the job takes nothing but its exceptions and its QUOTA_RATE.
    struct settings *const *caps;
    size_t cap_count;
};

// After memberships_inherit: joins the pool that the settings name, or creates it. What
// whose_limits leaves to the job goes into an unnamed pool, which it joins too. A pool that the
// process has inherited is not joined twice, though other settings start a new job in it.
bool memberships_join(struct memberships *memberships, struct job_request request,
                      char *const *envp, struct text *why);

// Adds each pool to the throttle, after a private one if `settings` set limits but name no pool.
bool memberships_attach(struct memberships *memberships, const struct settings *settings,
                        struct throttle *throttle);

// Whether a pool that this process has to obey itself has a slow network, or is offline.
bool memberships_have_network(const struct memberships *memberships);

// In a forked child: becomes a member in its own right. Async-signal-safe. `throttle` may be NULL.
void memberships_rejoin(struct memberships *memberships, struct throttle *throttle);

// Moves on from any pool whose file was deleted. Call it before starting another process.
void memberships_follow(struct memberships *memberships);

// Likewise, at most once a second. `context` is the memberships.
void memberships_follow_at_times(void *context);

void memberships_leave(struct memberships *memberships);

// Warnings that a job gives once, whichever of its processes meets the cause. Their numbers are
// stored.
enum job_warning {
    JOB_WARNING_SSH_MASTER = 0,
    JOB_WARNING_CONTAINER_DAEMON = 1,
    JOB_WARNING_TMUX_SERVER = 2,
    JOB_WARNING_BYPASS = 7,
};

// `job` tells it from other jobs in the same pool. With NULL, or without a shared pool, each
// process is first once.
bool memberships_are_first_to_say(const struct memberships *memberships, enum job_warning warning,
                                  const char *job);

// "NAME=value" for a descendant, with the limits as they are now.
void membership_spell(const struct membership *membership, char entry[POOL_REF_SIZE]);

#endif
