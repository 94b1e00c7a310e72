// The functions that the hooks stand in front of: REAL(read) is the next `read` in link order.
#ifndef SHIM_SYS_REAL_H
#define SHIM_SYS_REAL_H

#include "core/base/base.h"
#include "shim/sys/libc.h"

// Hooks are the only names that the library exports.
#define HOOK __attribute__((visibility("default")))

// Exports `hook` under one more of libc's names for it.
#define HOOK_ALIAS(name, hook) HOOK ALIAS_ATTRIBUTES(hook) __typeof__(hook) name
#if __has_attribute(copy)
#define ALIAS_ATTRIBUTES(hook) __attribute__((alias(#hook), copy(hook)))
#else
#define ALIAS_ATTRIBUTES(hook) __attribute__((alias(#hook)))
#endif

// The optional argument of fcntl or ioctl is an int or a pointer. Like libc, read it as a word
// whether or not it is there.
#define OPTIONAL_ARGUMENT(name, last)                                                              \
    va_list list;                                                                                  \
    va_start(list, last);                                                                          \
    void *name = va_arg(list, void *); /* NOLINT(bugprone-macro-parentheses) */                    \
    va_end(list)

// clang-format off

// These may be called from a signal handler or a forked child, where dlsym is not safe, so they
// are looked up at load.
#define REALS_AT_LOAD(X)                                                                           \
    X(read) X(readv) X(recv) X(recvfrom) X(recvmsg) X(recvmmsg)                                    \
    X(write) X(writev) X(send) X(sendto) X(sendmsg) X(sendmmsg) X(sendfile) X(splice)              \
    X(poll) X(ppoll) X(select) X(pselect)                                                          \
    X(epoll_create) X(epoll_create1) X(epoll_ctl) X(epoll_wait) X(epoll_pwait)                     \
    X(socket) X(accept) X(accept4) X(connect) X(listen) X(shutdown) X(getsockopt) X(setsockopt)    \
    X(close) X(dup) X(dup2) X(dup3) X(fcntl) X(ioctl) X(syscall) X(prctl)                          \
    X(sigaction) X(signal) X(_exit) X(execve) X(execvpe) X(fexecve)                                \
    X(setuid) X(setgid) X(setreuid) X(setregid) X(setresuid) X(setresgid) X(setgroups)             \
    X(unshare) X(setns)                                                                            \
    IF_GLIBC(X(sendfile64) X(preadv2) X(preadv64v2) X(pwritev2) X(pwritev64v2) X(fcntl64))         \
    IF_GLIBC_2_34(X(close_range) X(closefrom) X(execveat))                                         \
    IF_GLIBC_2_35(X(epoll_pwait2))                                                                 \
    IF_TIME64(X(__recvmsg64) X(__recvmmsg64) X(__sendmsg64) X(__sendmmsg64))                       \
    IF_TIME64(X(__ppoll64) X(__select64) X(__pselect64) IF_GLIBC_2_35(X(__epoll_pwait2_time64)))   \
    IF_TIME64(X(__fcntl_time64) X(__ioctl_time64) X(__prctl_time64))                               \
    IF_TIME64(X(__getsockopt64) X(__setsockopt64))

// These are looked up when first called, which keeps start-up short.
#define REALS_ON_DEMAND(X)                                                                         \
    X(fdopen) X(fclose) X(freopen) X(vdprintf) X(daemon)                                           \
    X(posix_spawn) X(posix_spawnp) X(system) X(popen)                                              \
    X(getaddrinfo) X(gethostbyname) X(gethostbyname2) X(gethostbyname_r) X(gethostbyname2_r)       \
    X(seteuid) X(setegid) X(initgroups) X(sigset) X(siginterrupt)                                  \
    IF_GLIBC(X(freopen64) X(__vdprintf_chk) X(sysv_signal) X(dlopen))                                        \
    IF_GLIBC_2_36(X(pidfd_getfd)) IF_GLIBC_2_39(X(pidfd_spawn) X(pidfd_spawnp))

#define REAL_ID(name) REAL_##name,
enum real_id {
    REALS_AT_LOAD(REAL_ID)
    REALS_ON_DEMAND(REAL_ID)
    REAL_COUNT
};

// clang-format on

typedef void (*real_function)(void);

extern HIDDEN _Atomic real_function real_table[REAL_COUNT];

// These call dlsym, and never return NULL. `version` may be NULL where there is only one.
real_function real_look_up(const char *name, const char *version);
real_function real_find(enum real_id id);
void real_find_at_load(void);
void real_find_all(void);

static inline real_function real_get(enum real_id id)
{
    real_function function = LOAD_RELAXED(&real_table[id]);
    return LIKELY(function) ? function : real_find(id);
}

#define REAL(name) ((__typeof__(&(name)))real_get(REAL_##name))

// For the few whose entry is never NULL, because real.c gives them a placeholder until load.
#define REAL_ALWAYS(name) ((__typeof__(&(name)))LOAD_RELAXED(&real_table[REAL_##name]))

#endif
