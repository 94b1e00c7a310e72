// Passes on the signals that only the launcher got.
//
// One sent to a process group or a whole cgroup has reached the command already, and nothing in it
// says so. The launcher therefore holds each signal for a moment, and drops it if the group watch
// got the same from the same sender.
#ifndef CLI_STAND_IN_FORWARD_H
#define CLI_STAND_IN_FORWARD_H

#include <stdint.h>
#include <sys/signalfd.h>
#include <sys/types.h>

// While it is 0, signals are only held.
void forward_to(pid_t command);

// `handler` gets each signal that the command may not be sent.
void forward_on_refusal(void (*handler)(const struct signalfd_siginfo *info));

void forward_hold(const struct signalfd_siginfo *info);

// The command has stopped, so those that asked it to are spent.
void forward_forget_stops(void);

// When forward_advance is next needed, unless the group watch speaks first.
int64_t forward_due_ns(void);
void forward_advance(void);

#endif
