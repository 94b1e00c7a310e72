// What the hook for syscall() shares with the hooks for libc's wrappers.
#ifndef SHIM_HOOKS_SYSCALL_H
#define SHIM_HOOKS_SYSCALL_H

#include "shim/sys/kernel_call.h"

// Serves a call with the hook for its wrapper. Returns and sets errno as syscall() does, or returns
// NOT_REDIRECTED.
#define NOT_REDIRECTED (-2)
long redirect_to_wrapper(long number, const long *arguments);

// It may raise `*first`. False if nothing is left for the real call to do.
bool before_close_range(unsigned *first, unsigned last, unsigned flags);

// Learn from a call that has been made, and return its result.
long after_fcntl(long result, int fd, int command, long argument);
long after_ioctl(long result, int fd, unsigned request, const void *argument);

// Makes a namespace, capability or seccomp call for the program, with the refiller out of the way.
long identity_call(long number, const long arguments[SYSCALL_ARGUMENTS]);

// The system call itself, which is older than its wrapper and which musl does not wrap. `timeout`
// is the kernel's: seconds and nanoseconds, of 64 bits each.
int epoll_pwait2_unwrapped(int epfd, struct epoll_event *events, int room, const int64_t *timeout,
                           const sigset_t *mask);

#endif
