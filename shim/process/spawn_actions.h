// What posix_spawn is to do before it starts the program.
#ifndef SHIM_PROCESS_SPAWN_ACTIONS_H
#define SHIM_PROCESS_SPAWN_ACTIONS_H

#include <spawn.h>

// A descriptor of the directory that it changes to, or -1. `actions` may be NULL.
int spawn_open_directory(const posix_spawn_file_actions_t *actions);

#endif
