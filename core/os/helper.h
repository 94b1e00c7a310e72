// A process of our own beside a program, which that program and its scripts do not notice.
#ifndef CORE_OS_HELPER_H
#define CORE_OS_HELPER_H

#include <stdbool.h>
#include <sys/types.h>

// False where this process's next child would be a new pid namespace's init, and end it by exiting.
bool helper_may_fork(void);

// Whether a grandchild whose parent ends would become this process's child.
bool helper_would_come_back(void);

// A fork that raises no SIGCHLD, which would stay pending for a program that has it blocked, and
// whose child only a wait with __WALL sees. libc is not told. Negative on failure.
pid_t helper_fork(void);

// Forks a process that this one cannot wait for, with every signal blocked. As with fork, it
// returns 0 there, and is negative on failure. It begins as `prepare` has left it, which may be
// NULL. Where it can be an orphan, that is done by the time that this process goes on.
int helper_start(void (*prepare)(void *context), void *context);

// In the child. A script that looks for other runs of itself must not find it, and no signal for
// the job must reach it. `argv` ends with the process's last argument, and may be NULL.
void helper_leave_job(char *const *argv, const char *name);

#endif
