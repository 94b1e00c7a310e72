#include "cli/restart/closing.h"

#include <stdarg.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/restart/interruptions.h"
#include "cli/restart/next.h"
#include "cli/restart/restart.h"
#include "core/base/base.h"

#define FDS_NOTED (1 << 20)
#define WORD_BITS 32

// A bit that is out of date costs one needless announcement.
static _Atomic uint32_t sockets[FDS_NOTED / WORD_BITS];
static _Atomic bool has_epoll_set;

void closing_note_epoll_set(void)
{
    STORE_RELAXED(&has_epoll_set, true);
}

void closing_note_socket(int fd)
{
    if (fd < 0 || fd >= FDS_NOTED)
        return;
    atomic_fetch_or(&sockets[fd / WORD_BITS], UINT32_C(1) << fd % WORD_BITS);
}

static bool forget_socket(int fd)
{
    if (fd < 0 || fd >= FDS_NOTED)
        return false;
    uint32_t bit = UINT32_C(1) << fd % WORD_BITS;
    return (LOAD_RELAXED(&sockets[fd / WORD_BITS]) & bit) &&
           (atomic_fetch_and(&sockets[fd / WORD_BITS], ~bit) & bit);
}

static void tell_relay(int fd)
{
    int saved_errno = errno;
    const long arguments[SYSCALL_ARGUMENTS] = {-1, CLOSING_MARK, fd};
    while (next_syscall(SYS_close, arguments) != 0 && errno == EINTR)
        continue;
    errno = saved_errno;
}

// It sees the duplicates of a socket, and those that were passed in.
EXPORTED int epoll_ctl(int set, int operation, int fd, struct epoll_event *event)
{
    if (operation == EPOLL_CTL_ADD) {
        closing_note_epoll_set();
        closing_note_socket(fd);
    }
    return NEXT(epoll_ctl)(set, operation, fd, event);
}

static void before_close(int fd)
{
    if (LOAD_RELAXED(&has_epoll_set) && forget_socket(fd))
        tell_relay(fd);
}

EXPORTED int close(int fd)
{
    before_close(fd);
    return next_is_found() ? NEXT(close)(fd)
                           : (int)next_syscall(SYS_close, (const long[SYSCALL_ARGUMENTS]){fd});
}

// libuv, and so Node, closes this way. Like libc's, it reads six arguments however many were
// passed.
EXPORTED long syscall(long number, ...)
{
    long argument[SYSCALL_ARGUMENTS];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < COUNT_OF(argument); i++)
        argument[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_close)
        before_close((int)argument[0]);
    if (number == SYS_seccomp || (number == SYS_prctl && argument[0] == PR_SET_SECCOMP))
        interruptions_note_sandbox();
    return next_syscall(number, argument);
}
