#ifndef SHIM_HOOKS_EPOLL_H
#define SHIM_HOOKS_EPOLL_H

#include "shim/sys/libc.h"

// The system call itself, which is older than its wrapper and which musl does not wrap. `timeout`
// is the kernel's: seconds and nanoseconds, of 64 bits each.
int epoll_pwait2_unwrapped(int epfd, struct epoll_event *events, int room, const int64_t *timeout,
                           const sigset_t *mask);

#endif
