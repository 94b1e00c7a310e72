// Calls that an older glibc does not wrap, made as a program there would make them.
#ifndef TEST_SUPPORT_NEWER_CALLS_H
#define TEST_SUPPORT_NEWER_CALLS_H

#include <stdint.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include "core/base/kernel_abi.h"

static inline int raw_epoll_pwait2(int set, struct epoll_event *events, int room,
                                   const struct timespec *timeout, const sigset_t *mask)
{
    int64_t wide[] = {timeout ? timeout->tv_sec : 0, timeout ? timeout->tv_nsec : 0};
    return (int)syscall(SYS_epoll_pwait2, set, events, room, timeout ? wide : NULL, mask, 8L);
}

#if __GLIBC_MINOR__ < 35
#define epoll_pwait2 raw_epoll_pwait2
#endif

#if __GLIBC_MINOR__ < 34
#define close_range(first, last, flags) syscall(SYS_close_range, first, last, flags)
#define closefrom(first) close_range(first, ~0U, 0)
#define execveat(directory, path, argv, envp, flags)                                               \
    fexecve(openat(directory, path, O_PATH), argv, envp)
#endif

#endif
