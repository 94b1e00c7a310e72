#include "shim/sys/inspect.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

int64_t kernel_socket_inode(int fd)
{
#ifdef SYS_fstat64
    struct stat64 status = {0};
    long result = KERNEL(SYS_fstat64, fd, &status);
#else
    struct stat status = {0};
    long result = KERNEL(SYS_fstat, fd, &status);
    if (result == KERNEL_FORBIDDEN)
        result = KERNEL(SYS_newfstatat, fd, "", &status, AT_EMPTY_PATH);
#endif
    if (result < 0)
        return result;
    return S_ISSOCK(status.st_mode) ? (uint32_t)status.st_ino : 0;
}

int kernel_file_flags(int fd)
{
    return (int)KERNEL(SYS_FCNTL, fd, F_GETFL);
}

int kernel_unread_bytes(int fd)
{
    int bytes = 0;
    long result = KERNEL(SYS_ioctl, fd, FIONREAD, &bytes);
    return result < 0 ? (int)result : bytes;
}

int kernel_poll_now(int fd, short events)
{
    struct pollfd entry = {.fd = fd, .events = events};
    struct timespec now = {0};
    long result = KERNEL(SYS_ppoll, &entry, 1, &now);
    return result < 0 ? (int)result : entry.revents;
}

bool kernel_is_drained(int fd)
{
    int events = kernel_poll_now(fd, POLLRDHUP);
    return events > 0 && (events & (POLLHUP | POLLRDHUP)) && kernel_unread_bytes(fd) == 0;
}
