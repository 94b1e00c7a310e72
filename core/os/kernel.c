#include "core/os/kernel.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

void kernel_close(int fd)
{
    KERNEL(SYS_close, fd);
}

void kernel_nap(int duration_ms)
{
    long duration[2] = {duration_ms / 1000, duration_ms % 1000 * 1000000L};
    KERNEL(SYS_nanosleep, duration, NULL);
}

int kernel_socket_option(int fd, int name)
{
    int value = 0;
    socklen_t length = sizeof(value);
    long result = KERNEL(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &length);
    return result < 0 ? (int)result : value;
}

int kernel_unread_bytes(int fd)
{
    int bytes = 0;
    long result = KERNEL(SYS_ioctl, fd, FIONREAD, &bytes);
    return result < 0 ? (int)result : bytes;
}

uint64_t kernel_socket_cookie(int fd)
{
    uint64_t cookie = 0;
    socklen_t length = sizeof cookie;
    KERNEL(SYS_getsockopt, fd, SOL_SOCKET, SO_COOKIE, &cookie, &length);
    return cookie;
}

bool kernel_socket_end(int fd, long call, enum transport transport, struct endpoint *end)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    return KERNEL(call, fd, &address, &length) == 0 &&
           endpoint_from_sockaddr(end, (struct sockaddr *)&address, length, transport);
}

bool kernel_read_file(const char *path, char *buffer, size_t size)
{
    long fd = KERNEL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    long length = KERNEL(SYS_read, fd, buffer, size - 1);
    KERNEL(SYS_close, fd);
    buffer[length > 0 ? length : 0] = '\0';
    return length > 0;
}
