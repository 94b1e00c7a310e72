// The environment that a limited process hands to the next program. Safe in a vfork child: what
// changes is built in the caller's memory.
#ifndef SHIM_STATE_ENVIRONMENT_H
#define SHIM_STATE_ENVIRONMENT_H

#include "core/membership/membership.h"

// At load, because programs clear and overwrite their environment.
bool environment_remember(char *const *envp);

// One of our variables as it was then, or NULL.
const char *environment_remembered(const char *name);

struct next_environment {
    char *const *envp;                   // as the program gave it; may be NULL
    bool without_shim;                   // the next program would fail on loading it
    char refs[POOLS_MAX][POOL_REF_SIZE]; // one for each membership; "" if the pool is left behind
};

// A setting's value as the next program will see it, or NULL.
const char *environment_next_value(char *const *envp, const char *name);

// Whether the shim is given to it by a path that cannot be read from here. It may change errno.
bool environment_hides_shim(char *const *envp);

// Whether the environment asks for no limit, with DISABLE.
bool environment_is_exempt(char *const *envp);

// Whether the next program would lose the limit. Under a launcher it never does.
bool environment_drops_limit(char *const *envp);

// Whether it would be led to this pool.
bool environment_follows(const struct membership *membership, char *const *envp);

// Whether it would be given this very library, and none that was built for its own kind.
bool environment_has_only_this_shim(char *const *envp);

// Whether environment_build would restore anything that the program has removed.
bool environment_needs_repair(char *const *envp);

// Whether environment_build has anything to do at all.
bool environment_has_changes(const struct next_environment *next);

// The room that environment_build needs.
size_t environment_entry_count(const struct next_environment *next);
size_t environment_string_size(const struct next_environment *next);

// Fills `entries` and ends them with NULL. Returns how many come first that the program gave.
size_t environment_build(struct next_environment *next, char **entries, struct text strings);

#endif
