#include "shim/sys/inspect.h"

#include <fcntl.h>
#include <linux/sock_diag.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "core/base/base.h"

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

int kernel_send_room(int fd)
{
    uint32_t memory[SK_MEMINFO_WMEM_QUEUED + 1] = {0};
    socklen_t length = sizeof memory;
    long result = KERNEL(SYS_getsockopt, fd, SOL_SOCKET, SO_MEMINFO, memory, &length);
    uint32_t size = memory[SK_MEMINFO_SNDBUF];
    return result < 0 ? (int)result : (int)(size - min_u64(size, memory[SK_MEMINFO_WMEM_QUEUED]));
}

int kernel_poll(int fd, short events, int64_t timeout_ns)
{
    struct pollfd entry = {.fd = fd, .events = events};
    struct timespec timeout = {.tv_nsec = (long)timeout_ns};
    long result = KERNEL(SYS_ppoll, &entry, 1, &timeout);
    return result < 0 ? (int)result : entry.revents;
}

bool kernel_is_drained(int fd)
{
    int events = kernel_poll_now(fd, POLLRDHUP);
    return events > 0 && (events & (POLLHUP | POLLRDHUP)) && kernel_unread_bytes(fd) == 0;
}
