// What differs between C libraries, and the names that they export without declaring.
#ifndef SHIM_SYS_LIBC_H
#define SHIM_SYS_LIBC_H

#include <fcntl.h>
#include <grp.h>
#include <link.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/base/kernel_abi.h"

#ifdef __GLIBC__
#define GLIBC_MINOR __GLIBC_MINOR__
#define IF_GLIBC(...) __VA_ARGS__
// glibc passes socket addresses as transparent unions.
#define ADDRESS_IN __CONST_SOCKADDR_ARG
#define ADDRESS_OUT __SOCKADDR_ARG
#define ADDRESS(argument) ((argument).__sockaddr__)
typedef unsigned long ioctl_request;
typedef int mmsg_flags;
#else
#define GLIBC_MINOR 0
#define IF_GLIBC(...)
#define ADDRESS_IN const struct sockaddr *
#define ADDRESS_OUT struct sockaddr *
#define ADDRESS(argument) (argument)
typedef int ioctl_request;
typedef unsigned mmsg_flags;
#if UINTPTR_MAX == UINT32_MAX
#error "32-bit musl is not supported: its headers rename the calls that take a time"
#endif
#endif

#if GLIBC_MINOR >= 34
#define IF_GLIBC_2_34(...) __VA_ARGS__
#else
#define IF_GLIBC_2_34(...)
#endif

#if GLIBC_MINOR >= 35
#define IF_GLIBC_2_35(...) __VA_ARGS__
#else
#define IF_GLIBC_2_35(...)
#endif

#if GLIBC_MINOR >= 36
#define IF_GLIBC_2_36(...) __VA_ARGS__
int pidfd_getfd(int pidfd, int target, unsigned flags);
#else
#define IF_GLIBC_2_36(...)
#endif

#if GLIBC_MINOR >= 39
#define IF_GLIBC_2_39(...) __VA_ARGS__
#else
#define IF_GLIBC_2_39(...)
#endif

int capset(void *header, const void *data);

#ifdef __GLIBC__
_Noreturn void __chk_fail(void);
ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room);
ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                       ADDRESS_OUT address, socklen_t *length);
int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms, size_t room);
int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t room);
int __dprintf_chk(int fd, int level, const char *format, ...);
int __vdprintf_chk(int fd, int level, const char *format, va_list arguments);
int __vasprintf_chk(char **text, int level, const char *format, va_list arguments);
#endif

// A 32-bit program built with _TIME_BITS=64 calls these instead.
#if GLIBC_MINOR >= 34 && __TIMESIZE == 32
#define HAVE_TIME64 1
#define IF_TIME64(...) __VA_ARGS__

struct timespec64 {
    int64_t tv_sec;
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    int32_t tv_nsec, padding;
#else
    int32_t padding, tv_nsec;
#endif
};

struct timeval64 {
    int64_t tv_sec;
    int64_t tv_usec;
};

ssize_t __recvmsg64(int fd, struct msghdr *message, int flags);
ssize_t __sendmsg64(int fd, const struct msghdr *message, int flags);
int __recvmmsg64(int fd, struct mmsghdr *messages, unsigned count, int flags,
                 struct timespec64 *timeout);
int __sendmmsg64(int fd, struct mmsghdr *messages, unsigned count, int flags);
int __ppoll64(struct pollfd *fds, nfds_t count, const struct timespec64 *timeout,
              const sigset_t *mask);
int __ppoll64_chk(struct pollfd *fds, nfds_t count, const struct timespec64 *timeout,
                  const sigset_t *mask, size_t room);
int __select64(int count, fd_set *in, fd_set *out, fd_set *urgent, struct timeval64 *timeout);
int __pselect64(int count, fd_set *in, fd_set *out, fd_set *urgent,
                const struct timespec64 *timeout, const sigset_t *mask);
int __epoll_pwait2_time64(int epfd, struct epoll_event *events, int room,
                          const struct timespec64 *timeout, const sigset_t *mask);
int __fcntl_time64(int fd, int command, ...);
int __ioctl_time64(int fd, unsigned long request, ...);
int __prctl_time64(int option, ...);
int __getsockopt64(int fd, int level, int name, void *value, socklen_t *length);
int __setsockopt64(int fd, int level, int name, const void *value, socklen_t length);
#else
#define HAVE_TIME64 0
#define IF_TIME64(...)
#endif

// The size of a signal mask, as system calls want it.
#define KERNEL_MASK_BYTES 8

// The linker's name for this library's own ELF header, which is where it is loaded.
extern __attribute__((visibility("hidden"))) const ElfW(Ehdr) __ehdr_start;

// Thread-local storage whose first use in a thread allocates nothing.
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#endif
