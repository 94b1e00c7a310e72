// A child of the launcher's that does nothing, in the command's process group and cgroup. Nobody
// has its number, so a signal that reaches it was sent to all of them.
#ifndef CLI_STAND_IN_GROUP_WATCH_H
#define CLI_STAND_IN_GROUP_WATCH_H

#include <signal.h>
#include <sys/signalfd.h>

#include "cli/stand_in/manager.h"

// `program` points into the command's first word, and `blocked` is the launcher's mask.
bool witness_start(const char *program, const sigset_t *blocked);
void witness_end(void);
pid_t witness_pid(void);

// Readable when it has seen a signal. -1 if it is gone.
int witness_fd(void);
bool witness_next(struct signalfd_siginfo *info);

// Waits until it has told all that it has got so far, which a busy machine may delay.
void witness_catch_up(void);

void witness_leave_group(void);

// Sends the notice as its own, so that it counts as one from a lesser process of the service.
void witness_speak(const struct notice *notice);

#endif
