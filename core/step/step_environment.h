// The environment of a program under a relay. It loads no shim, and no setting limits it a second
// time. The pool references stay, marked, so that a descendant that names one of these pools is not
// charged twice. Safe in a vfork child.
#ifndef CORE_STEP_STEP_ENVIRONMENT_H
#define CORE_STEP_STEP_ENVIRONMENT_H

#include "core/exec/program.h"
#include "core/settings/settings.h"

struct step_environment {
    char *const *envp; // as a program with the shim would get it
    enum program_kind kind;
    const char *restart_library; // its path, or NULL
};

// Whether a relayed program gets this setting, for a launcher that it may start.
bool step_inherits(enum setting_id id);

// The room that step_environment_build needs.
size_t step_entry_count(const struct step_environment *next);
size_t step_string_size(const struct step_environment *next);

// Fills `entries` and ends them with NULL.
void step_environment_build(const struct step_environment *next, char **entries,
                            struct text strings);

#endif
