// Starts the launcher in place of a program that the shim cannot reach. Safe in a vfork child.
#ifndef SHIM_PROCESS_HANDOVER_H
#define SHIM_PROCESS_HANDOVER_H

#include "shim/process/launch.h"

// Whether the settings, the installation and this process's state allow that.
bool handover_is_possible(char *const *envp);

// Returns as the launch's call does. `path` is the file that a search has found, or else its own.
int handover_call(const struct launch *launch, const char *path, bool warns, char *const *envp);

// Starts the relay of the launcher's job that this process is in, if it has none. Keeps errno.
void handover_start_relay(void);

#endif
