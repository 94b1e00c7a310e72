// The calling thread's blocked signals, as the kernel keeps them: a bit for each.
#ifndef CORE_OS_SIGNAL_MASK_H
#define CORE_OS_SIGNAL_MASK_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

// These never interrupt a call. Their handlers unwind stacks and switch runtimes: leave them alone.
#define SIGNAL_FAULTS                                                                              \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |          \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

// Blocks every signal but the faults, whose blocking is fatal. False if the sandbox forbids it.
bool signals_block(uint64_t *before);
bool signals_block_one(int number, uint64_t *before);
void signals_restore(uint64_t mask);

// Takes away a blocked signal that our own call has just raised.
void signals_discard(int number);

#endif
