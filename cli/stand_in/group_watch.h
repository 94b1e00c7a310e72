// A child of the launcher's that does nothing, in the command's process group and cgroup. Nobody
// has its number, so a signal that reaches it was sent to all of them.
#ifndef CLI_STAND_IN_GROUP_WATCH_H
#define CLI_STAND_IN_GROUP_WATCH_H

#include <signal.h>
#include <sys/signalfd.h>

#include "cli/stand_in/manager.h"

// `program` points into the command's first word, and `blocked` is the launcher's mask.
bool group_watch_start(const char *program, const sigset_t *blocked);
void group_watch_end(void);
pid_t group_watch_pid(void);

// Readable when it has seen a signal. -1 if it is gone.
int group_watch_fd(void);
bool group_watch_next(struct signalfd_siginfo *info);

// Waits until it has told all that it has got so far, which a busy machine may delay.
void group_watch_catch_up(void);

void group_watch_leave_group(void);

// Sends the notice as its own, so that it counts as one from a lesser process of the service.
void group_watch_speak(const struct notice *notice);

#endif
