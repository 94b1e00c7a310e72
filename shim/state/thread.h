// The refiller's thread. It exists only while somebody waits, and nothing depends on it.
#ifndef SHIM_STATE_THREAD_H
#define SHIM_STATE_THREAD_H

#include <stdint.h>

// Call it without the lock, after leaving a flow waiting. It starts the thread where that is safe.
void thread_ensure(void);

// The same from a transfer, which an allocator may make with its lock held. libc's own never does,
// so with any other the caller goes without.
void thread_ensure_for_transfer(void);

// How long after it is due a waiter should do the thread's work itself.
int64_t thread_grace_ns(void);

// Brackets a call that fails, or misbehaves, in a process with a thread that it did not make.
// Neither changes errno. The first returns once the kernel has forgotten the thread.
void thread_step_aside(void);
void thread_resume(void);

void thread_forked(void);

#endif
