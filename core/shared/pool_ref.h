// What leads a process to an ancestor's pool: one variable for each pool, with its name and its
// limits, so that a descendant that cannot reach the pool still knows the rate.
#ifndef CORE_SHARED_POOL_REF_H
#define CORE_SHARED_POOL_REF_H

#include <sys/types.h>

#include "core/throttle/pool_state.h"

// Launchers take levels from 1, outermost first. Level 0 goes with the variable POOL.
#define TICKET_LEVELS 5
#define TICKET_PREFIX SETTING_PREFIX "_"
#define TICKET_NAME_SIZE 32
#define TICKET_SIZE 320

enum ticket_flag {
    TICKET_UNNAMED = 1,
    TICKET_WARNED = 2,  // an ancestor has said that the pool is out of reach
    TICKET_RELAYED = 4, // a relay charges the traffic to this pool already
};

struct ticket {
    char name[POOL_NAME_MAX + 1];
    uint64_t user;
    uint64_t flags;
    uint64_t rate[DIRECTIONS];
    struct burst burst;
    uint64_t quota; // what is left; 0 for none
    uint64_t quota_rate[DIRECTIONS];
};

// SETTING_POOL names the ticket itself. RULES, EXCEPT, SCHEDULE, PER_CONN and PER_HOST have a
// variable each beside it.
void ticket_variable(enum setting_id id, unsigned level, char name[TICKET_NAME_SIZE]);

// That variable's value, or NULL.
const char *ticket_find(char *const *envp, enum setting_id id, unsigned level);

bool ticket_parse(struct ticket *ticket, const char *value);
void ticket_spell(const struct ticket *ticket, struct text *value);

// Takes the limits as they are now.
void ticket_update(struct ticket *ticket, const struct ledger *ledger);

// Settings that give a pool the ticket's limits. `envp` supplies the time zone.
bool ticket_settings(const struct ticket *ticket, const struct policy_text *lists,
                     char *const *envp, struct settings *settings, struct text *why);

// Whether a launcher hands a setting down with its pool, and not in the setting's own variable.
bool setting_is_pooled(enum setting_id id);

#endif
