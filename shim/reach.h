// Warnings about traffic that the shim cannot reach.
#ifndef SHIM_REACH_H
#define SHIM_REACH_H

// After membership_join, in a process that has a limit.
void reach_warn_at_load(void);

#endif
