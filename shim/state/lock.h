// The one lock, and the platform that core/ runs on inside somebody else's process.
#ifndef SHIM_STATE_LOCK_H
#define SHIM_STATE_LOCK_H

#include "core/base/platform.h"
#include "shim/sys/clock.h"
#include "shim/sys/futex.h"
#include "shim/sys/kernel_call.h"

extern const struct platform shim_platform;

// The one lock. Its holder has signals blocked, so no handler meets it and no siglongjmp leaves it
// held. That costs two system calls, which is why fast paths do without. It nests. Nothing that is
// a cancellation point, allocates or sleeps may be called while it is held.
void process_lock(void);
void process_unlock(void);

// In a new process: frees the lock if one of the parent's other threads held it, and says so.
bool process_lock_forked(void);

#endif
