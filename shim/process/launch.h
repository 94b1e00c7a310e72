// The one path of every call that starts another program.
#ifndef SHIM_PROCESS_LAUNCH_H
#define SHIM_PROCESS_LAUNCH_H

#include <stdbool.h>

#include "shim/sys/libc.h"

struct launch {
    // The real call. It returns 0 if a new process has started, and anything else on failure.
    int (*call)(const struct launch *launch, char *const *envp);
    int fd; // where a relative path starts; with an empty path, the program itself
    const char *path;
    bool search; // look for it in PATH
    char *const *argv;
    char *const *envp;

    int flags;  // execveat's
    pid_t *pid; // the rest is posix_spawn's
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    bool is_execve;   // or execvpe: this very process becomes the program
    bool needs_relay; // whatever its kind; without one, the call is not made
};

// Makes the call with an environment that keeps the limit, or hands the program to a relay, or
// warns that the limit ends here. Returns and sets errno as the call does. Safe in a vfork child.
int launch_run(const struct launch *launch);

// Lets a program that gets `envp` inherit the carried pools that it needs, and no others.
void launch_pass_carried(char *const *envp);

#endif
