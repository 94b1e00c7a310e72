#include "shim/state/output.h"

#include "shim/socket/descriptor.h"
#include "shim/state/process.h"
#include "shim/sys/kernel.h"
#include "shim/sys/signals.h"

#ifndef O_LARGEFILE
#define O_LARGEFILE 0
#endif

static _Atomic bool stderr_was_closed;

// A reader that has gone, or a full quota of file size, must not kill the program.
static long write_quietly(long fd, const char *line, size_t length)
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
    return result;
}

static bool may_be_network_socket(int fd)
{
    // The table may be out of date, but a sandbox can leave nothing else to ask.
    int64_t inode = kernel_socket_inode(fd);
    if (inode == 0 || (inode == KERNEL_FORBIDDEN && descriptor_is_free(fd)))
        return false;
    int family = kernel_socket_option(fd, SO_DOMAIN);
    return family != AF_UNIX && family != -ENOTSOCK;
}

void output_to_stderr(const char *line, size_t length)
{
    if (!LOAD_RELAXED(&stderr_was_closed) && !may_be_network_socket(STDERR_FILENO))
        write_quietly(STDERR_FILENO, line, length);
}

int output_to_file(const char *path, const char *line, size_t length)
{
    // O_NONBLOCK, so that a FIFO without a reader cannot hang the program.
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_LARGEFILE;
    long fd = KERNEL(SYS_openat, AT_FDCWD, path, flags, 0666);
    if (fd < 0)
        return (int)fd;
    long result = write_quietly(fd, line, length);
    KERNEL(SYS_close, fd);
    return result < 0 ? (int)result : 0;
}

void output_log(const char *line, size_t length)
{
    const char *path = process.settings.log_file;
    if (!path || output_to_file(path, line, length) < 0)
        output_to_stderr(line, length);
}

void output_warn_unlimited(_Atomic bool *said, const char *what, const char *reason)
{
    if (!process_is_limiting() || atomic_exchange(said, true))
        return;
    char message[LOG_LINE_MAX];
    struct text text = text_in(message, sizeof(message));
    text_add(&text, what);
    text_add(&text, " is not limited: ");
    text_add(&text, reason);
    log_line(LEVEL_WARN, message);
}

void output_note_stderr(bool open)
{
    if (LOAD_RELAXED(&stderr_was_closed) == open && !process_is_borrowed())
        STORE_RELAXED(&stderr_was_closed, !open);
}
