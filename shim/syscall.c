// syscall(), through which a program can make any call without its libc wrapper.
#include "shim/close.h"
#include "shim/control.h"
#include "shim/identity.h"
#include "shim/output.h"
#include "shim/process.h"
#include "shim/real.h"
#include "shim/signals.h"
#include "shim/transfer.h"

#define POINTER(index) ((void *)a[index])
#define NOT_REDIRECTED (-2)

// Another preloaded library may implement a wrapper with syscall(), which must not come round
// again.
// It holds the thread's count of signals, plus one, so that it does not bind a handler, or outlast
// one that jumps away.
static THREAD_LOCAL uint32_t redirecting;

// Before load, finding the real function could allocate under an allocator's lock.
static long as_it_is(long number, const long *a)
{
    if (!process_is_constructed)
        return with_errno(kernel_call_unchecked(number, a));
    return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

// For these calls and the next, the wrapper takes the same arguments, and so can stand in.
static long redirect_other(long number, const long *a)
{
    int fd = (int)a[0];
    switch (number) {
    case SYS_socket:
        return socket(fd, (int)a[1], (int)a[2]);
    case SYS_accept4:
        return accept4(fd, (struct sockaddr *)a[1], POINTER(2), (int)a[3]);
    case SYS_connect:
        return connect(fd, (const struct sockaddr *)a[1], (socklen_t)a[2]);
    case SYS_listen:
        return listen(fd, (int)a[1]);
    case SYS_shutdown:
        return shutdown(fd, (int)a[1]);
    case SYS_dup:
        return dup(fd);
    case SYS_dup3:
        return dup3(fd, (int)a[1], (int)a[2]);
    case SYS_epoll_create1:
        return epoll_create1(fd);
    case SYS_epoll_ctl:
        return epoll_ctl(fd, (int)a[1], (int)a[2], POINTER(3));
    case SYS_epoll_pwait:
        return epoll_pwait(fd, POINTER(1), (int)a[2], (int)a[3], POINTER(4));
    case SYS_ppoll:
        return ppoll(POINTER(0), (nfds_t)a[1], POINTER(2), POINTER(3));
#if GLIBC_MINOR >= 35 && !HAVE_TIME64
    case SYS_epoll_pwait2:
        return epoll_pwait2(fd, POINTER(1), (int)a[2], POINTER(3), POINTER(4));
#endif
#ifdef SYS_accept
    case SYS_accept:
        return accept(fd, (struct sockaddr *)a[1], POINTER(2));
#endif
#ifdef SYS_dup2 // newer architectures lack all of these
    case SYS_dup2:
        return dup2(fd, (int)a[1]);
    case SYS_epoll_create:
        return epoll_create(fd);
    case SYS_epoll_wait:
        return epoll_wait(fd, POINTER(1), (int)a[2], (int)a[3]);
    case SYS_poll:
        return poll(POINTER(0), (nfds_t)a[1], (int)a[2]);
#endif
    default:
        return NOT_REDIRECTED;
    }
}

static long redirect_transfer(long number, const long *a)
{
    int fd = (int)a[0];
    switch (number) {
    case SYS_read:
        return read(fd, POINTER(1), (size_t)a[2]);
    case SYS_write:
        return write(fd, POINTER(1), (size_t)a[2]);
    case SYS_readv:
        return readv(fd, POINTER(1), (int)a[2]);
    case SYS_writev:
        return writev(fd, POINTER(1), (int)a[2]);
    case SYS_recvfrom:
        return recvfrom(fd, POINTER(1), (size_t)a[2], (int)a[3], (struct sockaddr *)a[4],
                        POINTER(5));
    case SYS_sendto:
        return sendto(fd, POINTER(1), (size_t)a[2], (int)a[3], (const struct sockaddr *)a[4],
                      (socklen_t)a[5]);
    case SYS_recvmsg:
        return recvmsg(fd, POINTER(1), (int)a[2]);
    case SYS_sendmsg:
        return sendmsg(fd, POINTER(1), (int)a[2]);
    case SYS_recvmmsg:
        return recvmmsg(fd, POINTER(1), (unsigned)a[2], (int)a[3], POINTER(4));
    case SYS_sendmmsg:
        return sendmmsg(fd, POINTER(1), (unsigned)a[2], (int)a[3]);
    case SYS_sendfile:
        return sendfile(fd, (int)a[1], POINTER(2), (size_t)a[3]);
    case SYS_splice:
        return splice(fd, POINTER(1), (int)a[2], POINTER(3), (size_t)a[4], (unsigned)a[5]);
#ifdef __GLIBC__
    case SYS_preadv2:
        return a[3] == -1 ? preadv2(fd, POINTER(1), (int)a[2], -1, (int)a[5]) : as_it_is(number, a);
    case SYS_pwritev2:
        return a[3] == -1 ? pwritev2(fd, POINTER(1), (int)a[2], -1, (int)a[5])
                          : as_it_is(number, a);
#endif
    default:
        return redirect_other(number, a);
    }
}

static long redirect(long number, const long *a)
{
    uint32_t mark = signals_so_far().handled + 1;
    if (redirecting == mark)
        return as_it_is(number, a);
    redirecting = mark;
    long result = redirect_transfer(number, a);
    redirecting = 0;
    return result == NOT_REDIRECTED ? as_it_is(number, a) : result;
}

// Bytes that go through a ring pass no hook. Refused, programs fall back to ordinary calls.
static long set_up_io_uring(const long *a)
{
    static _Atomic bool warned;
    process_start();
    if (process_is_limiting() && !process.settings.allow_io_uring)
        return with_errno(-ENOSYS);
    long result = as_it_is(SYS_io_uring_setup, a);
    if (result >= 0 && process_is_limiting() && !atomic_exchange(&warned, true))
        output_warning("traffic through io_uring is not limited: ", "BWTHROTTLE_IO_URING is allow");
    return result;
}

static long received(long fd)
{
    if (fd >= 0)
        descriptor_received((int)fd);
    return fd;
}

static long dispatch(long number, const long *a)
{
    int fd = (int)a[0];
    switch (number) {
    case SYS_futex: // by far the most frequent
        return as_it_is(number, a);
    case SYS_io_uring_setup:
        return set_up_io_uring(a);
    case SYS_close:
        descriptor_closing(fd);
        return as_it_is(number, a);
    case SYS_close_range:
        before_close_range((unsigned)a[0], (unsigned)a[1], (unsigned)a[2]);
        return as_it_is(number, a);
#ifdef SYS_fcntl64
    case SYS_fcntl64:
#endif
    case SYS_fcntl:
        return after_fcntl(as_it_is(number, a), fd, (int)a[1], a[2]);
    case SYS_ioctl:
        return after_ioctl(as_it_is(number, a), fd, (unsigned)a[1], POINTER(2));
    case SYS_pidfd_getfd:
        return received(as_it_is(number, a));
    case SYS_prctl:
        return fd == PR_SET_SECCOMP ? identity_call(number, a) : as_it_is(number, a);
    case SYS_unshare:
    case SYS_setns:
    case SYS_capset:
    case SYS_seccomp:
        return identity_call(number, a);
    case SYS_read:
    case SYS_write:
        // Runtimes use these for their own files and pipes, at moments when little else is safe.
        return descriptor_socket(fd) ? redirect(number, a) : as_it_is(number, a);
    default:
        return redirect(number, a);
    }
}

// Like libc's, it reads six arguments however many were passed.
HOOK long syscall(long number, ...)
{
    long arguments[SYSCALL_ARGUMENTS];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
        arguments[i] = va_arg(list, long);
    va_end(list);
    if (process_state() == PROCESS_PASSING)
        return as_it_is(number, arguments);
    return dispatch(number, arguments);
}
