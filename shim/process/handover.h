// Puts a program that the shim cannot reach under a relay. Safe in a vfork child.
#ifndef SHIM_PROCESS_HANDOVER_H
#define SHIM_PROCESS_HANDOVER_H

#include "core/exec/program.h"
#include "shim/process/launch.h"

// Whether the settings, the installation and this process's state allow that, for a path that
// starts at `directory`.
bool handover_is_possible(int directory, char *const *envp);

// In both, `path` is the file that a search has found, or else the launch's own.

// Enters the job's relay and becomes the program. It returns only if that needs the launcher.
void handover_try_in_place(const struct launch *launch, const char *path, enum program_kind kind,
                           char *const *envp);

// Starts the launcher in the program's place. Returns as the launch's call does.
int handover_call(const struct launch *launch, const char *path, bool warns, char *const *envp);

// Starts the relay of the launcher's job that this process is in, if it has none. Keeps errno.
void handover_start_relay(void);

#endif
