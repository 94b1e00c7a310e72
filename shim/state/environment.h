// The environment that a limited process hands to the next program. Safe in a vfork child: what
// changes is built in the caller's memory.
#ifndef SHIM_STATE_ENVIRONMENT_H
#define SHIM_STATE_ENVIRONMENT_H

#include "core/shared/membership.h"

// At load, because programs clear and overwrite their environment.
bool exec_environment_remember(char *const *envp);

struct handover {
    char *const *envp;                     // as the program gave it; may be NULL
    bool without_shim;                     // the next program would fail on loading it
    char tickets[SCOPES_MAX][TICKET_SIZE]; // one for each bond; "" if the pool is left behind
};

// Whether the environment asks for no limit, with DISABLE.
bool handover_is_exempt(char *const *envp);

// Whether the next program would lose the limit. Under a launcher it never does.
bool handover_drops_limit(char *const *envp);

// Whether it would be given this very library, and none that was built for its own kind.
bool handover_has_only_this_shim(char *const *envp);

// Whether handover_build would restore anything that the program has removed.
bool handover_needs_repair(char *const *envp);

// Whether handover_build has anything to do at all.
bool handover_has_changes(const struct handover *handover);

// The room that handover_build needs.
size_t handover_entry_count(const struct handover *handover);
size_t handover_string_size(const struct handover *handover);

// Fills `entries` and ends them with NULL. Returns how many come first that the program gave.
size_t handover_build(struct handover *handover, char **entries, struct text strings);

#endif
