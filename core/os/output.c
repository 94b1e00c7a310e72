#include "core/os/output.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/os/kernel.h"
#include "core/os/signal_mask.h"

#ifndef O_LARGEFILE
#define O_LARGEFILE 0
#endif

// A reader that has gone, or a full quota of file size, must not kill the program.
int output_write(int fd, const char *line, size_t length)
{
    uint64_t mask = 0;
    bool blocked = signals_block(&mask);
    long result = 0;
    for (size_t done = 0; done < length && result >= 0; done += (size_t)result) {
        result = KERNEL(SYS_write, fd, line + done, length - done);
        if (result == 0)
            break;
    }
    if (result == -EPIPE || result == -EFBIG)
        signals_discard(result == -EPIPE ? SIGPIPE : SIGXFSZ);
    if (blocked)
        signals_restore(mask);
    return result < 0 ? (int)result : 0;
}

int output_append(const char *path, const char *line, size_t length)
{
    // O_NONBLOCK, so that a FIFO without a reader cannot hang the program.
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_LARGEFILE;
    long fd = KERNEL(SYS_openat, AT_FDCWD, path, flags, 0666);
    if (fd < 0)
        return (int)fd;
    int result = output_write((int)fd, line, length);
    kernel_close((int)fd);
    return result;
}

bool output_is_network_socket(int fd)
{
    int family = kernel_socket_option(fd, SO_DOMAIN);
    return family != AF_UNIX && family != -ENOTSOCK;
}

void output_to_stderr(const char *line, size_t length)
{
    if (!output_is_network_socket(STDERR_FILENO))
        output_write(STDERR_FILENO, line, length);
}
