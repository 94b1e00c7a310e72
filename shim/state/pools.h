// Which pools this process obeys.
#ifndef SHIM_STATE_POOLS_H
#define SHIM_STATE_POOLS_H

#include "core/membership/membership.h"

// At load, after throttle_init and log_setup. Adds every pool: the process's own, private or
// shared, and one for each launcher around it. Adds none when there is no pool and no byte limit.
// Launchers pass their limits in internal variables, so call it even if no setting is given.
// False stops the program.
bool pools_join(struct throttle *throttle, const struct settings *settings, char *const *envp,
                struct text *why);

// Handles SIGBUS for their files. It may call dlsym, so it is for load, or just before a sandbox.
void pools_catch_truncation(void);

// In a forked child, after throttle_forked. Async-signal-safe.
void pools_forked(struct throttle *throttle);

// Before another process is started, which could not find a pool whose file was deleted.
void pools_follow(void);

// At exit or _exit, after throttle_flush and the STATS line. The throttle stays usable.
void pools_leave(void);

// Before a call that may make the process `user`, who cannot open its pools.
void pools_before_becoming(uid_t user);

// Whether the descriptor is one by which a pool is carried. The program does not know of it, so
// close and fcntl treat it as not open. A shell would take it for one of its own.
bool pools_carry(unsigned fd);

// The program is about to put something else under that number.
void pools_make_way(unsigned fd);

const struct memberships *process_memberships(void);

#endif
