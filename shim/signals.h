// Which signal handlers have run in this thread.
//
// A limited call is many system calls with sleeps between them. To end it as a signal would end the
// real one, the shim must know that a handler ran, wherever in the call that was, and whether it
// has SA_RESTART. No system call tells either, so each handler is entered through a counting stub.
#ifndef SHIM_SIGNALS_H
#define SHIM_SIGNALS_H

#include "core/base.h"
#include "shim/kernel.h"

struct signal_counts {
    uint32_t handled;
    uint32_t interrupting; // those without SA_RESTART
};

extern __attribute__((visibility("hidden")))
THREAD_LOCAL volatile struct signal_counts signal_counts;

static inline struct signal_counts signals_so_far(void)
{
    return (struct signal_counts){signal_counts.handled, signal_counts.interrupting};
}

// For a sleep that a handler ended without being counted: one installed behind libc's back, or
// libc's own.
void signals_count_unseen(void);

// Also true for good once a handler has left by siglongjmp.
bool signals_in_handler(void);

// Blocks every signal but the faults, whose blocking is fatal. False if the sandbox forbids it.
bool signals_block(uint64_t *before);
void signals_restore(uint64_t mask);

#endif
