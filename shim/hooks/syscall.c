// syscall(), through which a program can make any call without its libc wrapper.
#include "shim/hooks/syscall.h"

#include <fcntl.h>
#include <linux/aio_abi.h>

#include "shim/process/launch.h"
#include "shim/state/pools.h"
#include "shim/state/process.h"
#include "shim/state/say.h"
#include "shim/sys/real.h"
#include "shim/sys/signals.h"
#include "shim/transfer/transfer.h"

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

static long redirect(long number, const long *a)
{
    uint32_t mark = signals_so_far().handled + 1;
    if (redirecting == mark)
        return as_it_is(number, a);
    redirecting = mark;
    long result = redirect_to_wrapper(number, a);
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
    if (result >= 0)
        say_unlimited(&warned, "traffic through io_uring", "BWTHROTTLE_IO_URING is allow");
    return result;
}

// The kernel has read the requests that it accepted, so their pointers are good.
static long submit_aio(const long *a)
{
    static _Atomic bool warned;
    const struct iocb *const *requests = (const void *)a[2];
    const uint16_t operation_poll = 5; // older headers lack IOCB_CMD_POLL
    long accepted = as_it_is(SYS_io_submit, a);
    for (long i = 0; i < accepted; i++) {
        if (requests[i]->aio_lio_opcode != operation_poll &&
            descriptor_socket((int)requests[i]->aio_fildes))
            say_unlimited(&warned, "Linux AIO on a socket", "the kernel moves its bytes");
    }
    return accepted;
}

static long close_some(unsigned first, long last, long flags)
{
    if (!before_close_range(&first, (unsigned)last, (unsigned)flags))
        return 0;
    return as_it_is(SYS_close_range, (const long[SYSCALL_ARGUMENTS]){first, last, flags});
}

// The same call as the program's, wherever that can express it.
static int call_kernel(const struct launch *launch, char *const *envp)
{
    const long a[SYSCALL_ARGUMENTS + 1] = {launch->fd, (long)launch->path, (long)launch->argv,
                                           (long)envp, launch->flags};
    bool is_plain = launch->fd == AT_FDCWD && launch->flags == 0;
    return (int)(is_plain ? as_it_is(SYS_execve, a + 1) : as_it_is(SYS_execveat, a));
}

// `a` starts at the path.
static long execute(int fd, const long *a, int flags)
{
    return launch_run(&(struct launch){call_kernel, fd, (const char *)a[0],
                                       .argv = (char *const *)a[1], .envp = (char *const *)a[2],
                                       .flags = flags});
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
    case SYS_io_submit:
        return submit_aio(a);
    case SYS_close:
        if (pools_carry((unsigned)fd))
            return with_errno(-EBADF);
        descriptor_closing(fd);
        return as_it_is(number, a);
    case SYS_close_range:
        return close_some((unsigned)a[0], a[1], a[2]);
    case SYS_execve:
        return execute(AT_FDCWD, a, 0);
    case SYS_execveat:
        return execute(fd, a + 1, (int)a[4]);
#ifdef SYS_fcntl64
    case SYS_fcntl64:
#endif
    case SYS_fcntl:
        if (pools_carry((unsigned)fd))
            return with_errno(-EBADF);
        return after_fcntl(as_it_is(number, a), fd, (int)a[1], a[2]);
    case SYS_ioctl:
        return after_ioctl(as_it_is(number, a), fd, (unsigned)a[1], (const void *)a[2]);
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
