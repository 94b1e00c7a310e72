// Keeps a thread from running its own code for a moment.
//
// A signal takes a thread out of its call at any time, and no check that the call still waits can
// be one step with a write to its memory. A traced thread stops before its handler runs, though.
#ifndef CLI_RELAY_TRAP_SIGNAL_HOLD_H
#define CLI_RELAY_TRAP_SIGNAL_HOLD_H

#include <sys/types.h>

// Runs `work`, during which the thread cannot take a signal. Where tracing is not allowed, or the
// thread has a tracer already, it runs `work` all the same.
void signal_hold_run(pid_t thread, void (*work)(void *context), void *context);

#endif
