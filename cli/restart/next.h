// The functions that this library stands in front of.
#ifndef CLI_RESTART_NEXT_H
#define CLI_RESTART_NEXT_H

#include <errno.h>
#include <stdbool.h>

#include "core/os/kernel.h"

#define EXPORTED __attribute__((visibility("default")))

// clang-format off
#define NEXT_NAMES(X) \
    X(socket) X(bind) X(getsockname) X(getpeername) X(setsockopt) X(getsockopt) X(connect) \
    X(accept) X(accept4) X(epoll_create) X(epoll_create1) X(epoll_ctl) X(close) \
    X(syscall) X(execve) X(execvpe) X(fexecve)

// No signal handler may call these, so they are looked up when first needed.
#define LATE_NAMES(X) \
    X(getaddrinfo) X(getnameinfo) X(gethostbyname) X(gethostbyname2) X(gethostbyaddr) \
    X(gethostbyname_r) X(gethostbyname2_r) X(gethostbyaddr_r)
// clang-format on

#define NEXT_INDEX(name) NEXT_##name,
enum next_index {
    NEXT_NAMES(NEXT_INDEX) LATE_NAMES(NEXT_INDEX) NEXT_COUNT
};

void *next_function(enum next_index index);

// Until then, finding a function may allocate, and an allocator may be the caller.
bool next_is_found(void);

// libc's syscall(), which is safe before that too.
long next_syscall(long number, const long arguments[SYSCALL_ARGUMENTS]);

#define NEXT(name) ((__typeof__(name) *)next_function(NEXT_##name))

// Makes the call again for as long as it fails with an EINTR that `is_spurious`.
#define RETURN_UNINTERRUPTED(call, is_spurious)                                                    \
    for (int saved_errno = errno;; errno = saved_errno) {                                          \
        int result = call;                                                                         \
        if (result >= 0 || errno != EINTR)                                                         \
            return result;                                                                         \
        if (!(is_spurious)) {                                                                      \
            errno = EINTR;                                                                         \
            return result;                                                                         \
        }                                                                                          \
    }

#endif
