// Serves a call made through syscall() with the hook for its libc wrapper.
#include "shim/hooks/syscall.h"
#include "shim/ready/waiter.h"
#include "shim/state/lock.h"
#include "shim/sys/vector.h"

#define POINTER(index) ((void *)a[index])

// The last argument of pselect6.
struct mask_argument {
    const sigset_t *mask;
    size_t size;
};

static const sigset_t *mask_in(const struct mask_argument *argument)
{
    return argument ? argument->mask : NULL;
}

// The kernel's ppoll and pselect6 write the time that is left back, which the wrappers hide.
#define COUNTING_DOWN(type, pointer, call)                                                         \
    __extension__({                                                                                \
        __typeof__(type) *timeout = (pointer);                                                     \
        int64_t duration_ns = TIMEOUT_FROM_TIMESPEC(timeout);                                      \
        int64_t start_ns = clock_now_ns();                                                         \
        long result = (call);                                                                      \
        if (timeout && duration_ns > 0 && duration_ns != NEVER_NS) {                               \
            duration_ns = max_i64(0, duration_ns - (clock_now_ns() - start_ns));                   \
            *timeout =                                                                             \
                (type){.tv_sec = duration_ns / NS_PER_S, .tv_nsec = duration_ns % NS_PER_S};       \
        }                                                                                          \
        result;                                                                                    \
    })

// The wrappers supply the size of the mask and read the timeout, so the kernel gets the odd cases.
static bool is_ordinary(const void *timeout, const sigset_t *mask, long mask_size)
{
    return (!timeout || may_read(timeout)) && (!mask || mask_size == KERNEL_MASK_BYTES);
}

static bool is_ordinary_pselect(const long *a)
{
    const struct mask_argument *last = POINTER(5);
    return (!last || may_read(last)) &&
           is_ordinary(POINTER(4), mask_in(last), last ? (long)last->size : 0);
}

#define FD_SETS (int)a[0], POINTER(1), POINTER(2), POINTER(3)

static long redirect_wait_with_timespec(long number, const long *a)
{
    if (number == SYS_ppoll && is_ordinary(POINTER(2), POINTER(3), a[4]))
        return COUNTING_DOWN(struct timespec, POINTER(2),
                             ppoll(POINTER(0), (nfds_t)a[1], POINTER(2), POINTER(3)));
    if (number == SYS_pselect6 && is_ordinary_pselect(a))
        return COUNTING_DOWN(struct timespec, POINTER(4),
                             pselect(FD_SETS, POINTER(4), mask_in(POINTER(5))));
#if HAVE_TIME64
    if (number == SYS_ppoll_time64 && is_ordinary(POINTER(2), POINTER(3), a[4]))
        return COUNTING_DOWN(struct timespec64, POINTER(2),
                             __ppoll64(POINTER(0), (nfds_t)a[1], POINTER(2), POINTER(3)));
    if (number == SYS_pselect6_time64 && is_ordinary_pselect(a))
        return COUNTING_DOWN(struct timespec64, POINTER(4),
                             __pselect64(FD_SETS, POINTER(4), mask_in(POINTER(5))));
#endif
    if (number == SYS_epoll_pwait2 && is_ordinary(POINTER(3), POINTER(4), a[5]))
        return epoll_pwait2_unwrapped((int)a[0], POINTER(1), (int)a[2], POINTER(3), POINTER(4));
    return NOT_REDIRECTED;
}

static long redirect_wait(long number, const long *a)
{
    int fd = (int)a[0];
    switch (number) {
    case SYS_epoll_create1:
        return epoll_create1(fd);
    case SYS_epoll_ctl:
        return epoll_ctl(fd, (int)a[1], (int)a[2], POINTER(3));
    case SYS_epoll_pwait:
        return is_ordinary(NULL, POINTER(4), a[5])
                   ? epoll_pwait(fd, POINTER(1), (int)a[2], (int)a[3], POINTER(4))
                   : NOT_REDIRECTED;
#ifdef SYS_poll // newer architectures lack all of these
    case SYS_epoll_create:
        return epoll_create(fd);
    case SYS_epoll_wait:
        return epoll_wait(fd, POINTER(1), (int)a[2], (int)a[3]);
    case SYS_poll:
        return poll(POINTER(0), (nfds_t)a[1], (int)a[2]);
#ifdef SYS__newselect
    case SYS__newselect:
#else
    case SYS_select:
#endif
        return is_ordinary(POINTER(4), NULL, 0) ? select(FD_SETS, POINTER(4)) : NOT_REDIRECTED;
#endif
    default:
        return redirect_wait_with_timespec(number, a);
    }
}

static long redirect_socket_call(long number, const long *a)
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
    case SYS_getsockopt:
        return getsockopt(fd, (int)a[1], (int)a[2], POINTER(3), POINTER(4));
    case SYS_setsockopt:
        return setsockopt(fd, (int)a[1], (int)a[2], POINTER(3), (socklen_t)a[4]);
    case SYS_dup:
        return dup(fd);
    case SYS_dup3:
        return dup3(fd, (int)a[1], (int)a[2]);
#ifdef SYS_accept
    case SYS_accept:
        return accept(fd, (struct sockaddr *)a[1], POINTER(2));
#endif
#ifdef SYS_dup2
    case SYS_dup2:
        return dup2(fd, (int)a[1]);
#endif
    default:
        return redirect_wait(number, a);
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
        return a[3] == -1 ? preadv2(fd, POINTER(1), (int)a[2], -1, (int)a[5]) : NOT_REDIRECTED;
    case SYS_pwritev2:
        return a[3] == -1 ? pwritev2(fd, POINTER(1), (int)a[2], -1, (int)a[5]) : NOT_REDIRECTED;
#endif
#ifdef SYS_sendfile64
    case SYS_sendfile64:
        return sendfile64(fd, (int)a[1], POINTER(2), (size_t)a[3]);
#endif
#if HAVE_TIME64
    case SYS_recvmmsg_time64:
        return __recvmmsg64(fd, POINTER(1), (unsigned)a[2], (int)a[3], POINTER(4));
#endif
    default:
        return redirect_socket_call(number, a);
    }
}

#ifdef SYS_socketcall
// socketcall's first argument picks one of these, and its second points to that call's arguments.
static const struct {
    short number;
    short arguments;
} socket_calls[] = {
    [1] = {SYS_socket, 3},      [3] = {SYS_connect, 3},     [4] = {SYS_listen, 2},
    [5] = {SYS_accept4, 3},     [9] = {SYS_sendto, 4},      [10] = {SYS_recvfrom, 4},
    [11] = {SYS_sendto, 6},     [12] = {SYS_recvfrom, 6},   [13] = {SYS_shutdown, 2},
    [14] = {SYS_setsockopt, 5}, [15] = {SYS_getsockopt, 5}, [16] = {SYS_sendmsg, 3},
    [17] = {SYS_recvmsg, 3},    [18] = {SYS_accept4, 4},    [19] = {SYS_recvmmsg, 5},
    [20] = {SYS_sendmmsg, 4},
};

static long redirect_socketcall(unsigned long call, const long *given)
{
    long arguments[SYSCALL_ARGUMENTS] = {0};
    if (call >= COUNT_OF(socket_calls) || socket_calls[call].arguments == 0 || !may_read(given))
        return NOT_REDIRECTED;
    for (int i = 0; i < socket_calls[call].arguments; i++)
        arguments[i] = given[i];
    return redirect_transfer(socket_calls[call].number, arguments);
}
#endif

long redirect_to_wrapper(long number, const long *arguments)
{
#ifdef SYS_socketcall
    if (number == SYS_socketcall)
        return redirect_socketcall((unsigned long)arguments[0], (const long *)arguments[1]);
#endif
    return redirect_transfer(number, arguments);
}
