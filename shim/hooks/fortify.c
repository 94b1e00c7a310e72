// The names that _FORTIFY_SOURCE gives to calls whose buffer size the compiler knows. libc's own
// would check, and then go round the hooks.
#include "shim/sys/real.h"

#ifdef __GLIBC__
static void check_room(size_t needed, size_t room)
{
    if (needed > room)
        __chk_fail();
}

HOOK ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
    check_room(size, room);
    return read(fd, buffer, size);
}

HOOK ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags)
{
    check_room(size, room);
    return recv(fd, buffer, size, flags);
}

HOOK ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                            ADDRESS_OUT address, socklen_t *length)
{
    check_room(size, room);
    return recvfrom(fd, buffer, size, flags, address, length);
}

HOOK int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms, size_t room)
{
    check_room(count, room / sizeof(*fds));
    return poll(fds, count, timeout_ms);
}

HOOK int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                     const sigset_t *mask, size_t room)
{
    check_room(count, room / sizeof(*fds));
    return ppoll(fds, count, timeout, mask);
}
#endif

#if HAVE_TIME64
HOOK int __ppoll64_chk(struct pollfd *fds, nfds_t count, const struct timespec64 *timeout,
                       const sigset_t *mask, size_t room)
{
    check_room(count, room / sizeof(*fds));
    return __ppoll64(fds, count, timeout, mask);
}
#endif
