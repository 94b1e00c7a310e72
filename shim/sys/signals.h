// Which signal handlers have run in this thread.
//
// A limited call is many system calls with sleeps between them. To end it as a signal would end the
// real one, the shim must know that a handler ran, wherever in the call that was, and whether it
// has SA_RESTART. No system call tells either, so each handler is entered through a counting stub.
#ifndef SHIM_SYS_SIGNALS_H
#define SHIM_SYS_SIGNALS_H

#include "core/base/base.h"
#include "core/os/signal_mask.h"
#include "shim/sys/kernel_call.h"

#define SIGNALS 64

typedef void (*signal_handler)(int);

struct signal_counts {
    uint32_t handled;
    uint32_t interrupting; // those without SA_RESTART
};

extern HIDDEN THREAD_LOCAL volatile struct signal_counts signal_counts;

static inline struct signal_counts signals_so_far(void)
{
    return (struct signal_counts){signal_counts.handled, signal_counts.interrupting};
}

// Whether each signal's handler has SA_RESTART.
extern HIDDEN _Atomic bool signal_restarts[SIGNALS + 1];

bool signals_is_function(signal_handler candidate);
bool signals_is_asynchronous(int number);

// The stub that stands for a handler, and the reverse. Anything else comes back as it is.
signal_handler signals_wrap(int number, signal_handler given);
signal_handler signals_unwrap(signal_handler installed);

// For a sleep that a handler ended without being counted: one installed behind libc's back, or
// libc's own.
void signals_count_unseen(void);

// Whether the thread, whose blocked signals are `mask`, may be in a handler. It errs towards yes,
// for instance for good once a handler has left by siglongjmp.
bool signals_in_handler(uint64_t mask);

// Whether the last handler that ran in this thread was for one of these signals.
bool signals_last_was_in(const sigset_t *set);

#endif
