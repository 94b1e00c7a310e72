// fcntl and ioctl, which copy descriptors, set O_NONBLOCK and tell a program what it can read.
#include <errno.h>
#include <string.h>

#include "shim/hooks/syscall.h"
#include "shim/socket/descriptor.h"
#include "shim/socket/fitting.h"
#include "shim/state/pools.h"
#include "shim/sys/kernel_call.h"
#include "shim/sys/real.h"

long after_fcntl(long result, int fd, int command, long argument)
{
    if (result < 0)
        return result;
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        descriptor_copy(fd, (int)result);
    struct sock *sock = command == F_SETFL ? entry_sock(fdmap_get(&descriptors, fd)) : NULL;
    if (sock)
        sock_set_status(sock, (unsigned)argument & INT32_MAX);
    return result;
}

long after_ioctl(long result, int fd, unsigned request, const void *argument)
{
    if (result != 0 || (request != FIONBIO && request != FIONREAD))
        return result;
    struct sock *sock = descriptor_socket(fd);
    int value;
    if (!sock)
        return result;
    memcpy(&value, argument, sizeof(value));
    if (request == FIONBIO) {
        sock_set(sock, IS_NONBLOCKING, value != 0);
    } else if (sock_is(sock, IS_STREAM)) {
        STORE_RELAXED(&sock->peeked, (uint32_t)value);
        fitting_note_peek(sock, fd);
    }
    return result;
}

static int control(int (*real)(int, int, ...), int fd, int command, void *argument)
{
    if (pools_carry((unsigned)fd))
        return (int)with_errno(-EBADF);
    return (int)after_fcntl(real(fd, command, argument), fd, command, (long)argument);
}

HOOK int fcntl(int fd, int command, ...)
{
    OPTIONAL_ARGUMENT(argument, command);
    return control(REAL(fcntl), fd, command, argument);
}

HOOK int ioctl(int fd, ioctl_request request, ...)
{
    OPTIONAL_ARGUMENT(argument, request);
    return (int)after_ioctl(REAL(ioctl)(fd, request, argument), fd, (unsigned)request, argument);
}

#ifdef __GLIBC__
HOOK_ALIAS(__fcntl, fcntl);

HOOK int fcntl64(int fd, int command, ...)
{
    OPTIONAL_ARGUMENT(argument, command);
    return control(REAL(fcntl64), fd, command, argument);
}
#endif

#if HAVE_TIME64
HOOK int __fcntl_time64(int fd, int command, ...)
{
    OPTIONAL_ARGUMENT(argument, command);
    return control(REAL(__fcntl_time64), fd, command, argument);
}

HOOK int __ioctl_time64(int fd, unsigned long request, ...)
{
    OPTIONAL_ARGUMENT(argument, request);
    int result = REAL(__ioctl_time64)(fd, request, argument);
    return (int)after_ioctl(result, fd, (unsigned)request, argument);
}
#endif
