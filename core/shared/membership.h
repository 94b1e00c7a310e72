// The shared pools of one process: those of the launchers around it, and the one that it names.
// The shim and the launcher both join through here. Nothing uses malloc or stdio.
#ifndef CORE_SHARED_MEMBERSHIP_H
#define CORE_SHARED_MEMBERSHIP_H

#include "core/shared/pool_ref.h"
#include "core/shared/shared.h"
#include "core/throttle/throttle.h"

// The tie to one pool.
struct bond {
    struct ticket ticket;
    unsigned level;
    bool created;
    struct shared_pool pool; // `page` is NULL where the process limits itself alone
    struct ledger *ledger;   // NULL where a relay does the limiting
    const struct policy *policy;
    struct policy_text lists;
    uint64_t per_conn[DIRECTIONS]; // as the launcher of this level was given them
    uint64_t per_host[DIRECTIONS];
};

struct lineage {
    struct shared_home home;
    const char *program;
    int64_t (*now_ns)(void);
    unsigned count;
    unsigned launchers;            // the first bonds, whose levels are 1 to this
    struct bond bonds[SCOPES_MAX]; // outermost first
};

// Joins the pool of each launcher. Where one is out of reach it warns, and takes the same limits
// from the environment. Set `program` and `now_ns` first.
bool lineage_inherit(struct lineage *lineage, char *const *envp, struct text *why);

// Joins the pool that `settings` names, or creates it with their limits. One that the process has
// inherited is not joined twice. NULL is failure.
struct bond *lineage_join_named(struct lineage *lineage, const struct settings *settings,
                                char *const *envp, struct text *why);

// Creates a pool under a name of its own.
struct bond *lineage_join_unnamed(struct lineage *lineage, const struct settings *settings,
                                  char *const *envp, struct text *why);

// Adds a scope for each pool, after a private one if `settings` set limits but name no pool.
bool lineage_attach(const struct lineage *lineage, const struct settings *settings,
                    struct throttle *throttle);

// In a forked child: becomes a member in its own right. Async-signal-safe. `throttle` may be NULL.
void lineage_rejoin(struct lineage *lineage, struct throttle *throttle);

void lineage_leave(struct lineage *lineage);

// "NAME=value" for a descendant, with the limits as they are now.
void bond_spell(const struct bond *bond, char entry[TICKET_SIZE]);

#endif
