// The clock, the lock and the futex that core/ runs on inside somebody else's process.
#ifndef SHIM_STATE_LOCK_H
#define SHIM_STATE_LOCK_H

#include "core/base/platform.h"
#include "shim/sys/clock.h"
#include "shim/sys/kernel_call.h"

extern const struct platform shim_platform;

// The one lock. Its holder has signals blocked, so no handler meets it and no siglongjmp leaves it
// held. That costs two system calls, which is why fast paths do without. It nests. Nothing that is
// a cancellation point, allocates or sleeps may be called while it is held.
void process_lock(void);
void process_unlock(void);

// In a new process: frees the lock if one of the parent's other threads held it, and says so.
bool process_lock_forked(void);

// Sleeps while *word is `expected`, at most until the deadline. True if a signal handler ended it.
bool futex_sleep(_Atomic uint32_t *word, uint32_t expected, int64_t deadline_ns);

// False if the program's sandbox forbids every way to.
bool futex_can_sleep(void);

#endif
