// The stdio calls that take or close a descriptor.
#include "shim/transfer/stream_table.h"

#include <errno.h>

#include "shim/process/life.h"
#include "shim/ready/watch.h"
#include "shim/socket/attempt.h"
#include "shim/state/process.h"
#include "shim/state/say.h"
#include "shim/sys/real.h"
#include "shim/transfer/transfer.h"

HOOK FILE *fdopen(int fd, const char *mode)
{
    if (descriptor_socket(fd))
        streams_expect_socket(true);
    return REAL(fdopen)(fd, mode);
}

// A closing stream still flushes through its descriptor, so a socket keeps its entry until after.
static int before_closing(FILE *stream)
{
    int saved_errno = errno;
    int fd = stream && process_is_tracking() ? fileno(stream) : -1;
    errno = saved_errno;
    if (fd == STDERR_FILENO)
        life_before_stderr_closes();
    if (fd >= 0 && (!descriptor_socket(fd) || watches_concern(fd) || attempt_is_pending(fd)))
        descriptor_closing(fd);
    return fd;
}

// Another thread may have the number already, so only what the kernel disowns is dropped.
static void after_closing(int fd)
{
    struct sock *sock = entry_sock(fdmap_get(&descriptors, fd));
    if (sock)
        descriptor_verify(fd, sock);
}

HOOK int fclose(FILE *stream)
{
    int fd = before_closing(stream);
    int result = REAL(fclose)(stream);
    after_closing(fd);
    return result;
}

static FILE *reopen(FILE *(*real)(const char *, const char *, FILE *), const char *path,
                    const char *mode, FILE *stream)
{
    bool is_stderr = stream == stderr;
    int fd = is_stderr ? STDERR_FILENO : before_closing(stream);
    FILE *result = real(path, mode, stream);
    after_closing(fd);
    if (is_stderr)
        say_note_stderr(result != NULL);
    return result;
}

HOOK FILE *freopen(const char *path, const char *mode, FILE *stream)
{
    return reopen(REAL(freopen), path, mode, stream);
}

#ifdef __GLIBC__
HOOK FILE *freopen64(const char *path, const char *mode, FILE *stream)
{
    return reopen(REAL(freopen64), path, mode, stream);
}
#endif

// Newer C libraries write dprintf's output with no stream at all, so on a socket it is formatted
// first and then written through the limiter. This frees `text`.
static int write_formatted(int fd, char *text, int length)
{
    if (length < 0)
        return length;
    bool is_written = write_patiently(fd, text, length) == length;
    int saved_errno = errno;
    free(text);
    errno = saved_errno;
    return is_written ? length : -1;
}

#pragma GCC diagnostic ignored "-Wformat-nonliteral"

HOOK int vdprintf(int fd, const char *format, va_list arguments)
{
    if (!descriptor_socket(fd))
        return REAL(vdprintf)(fd, format, arguments);
    char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    return write_formatted(fd, text, length);
}

HOOK int dprintf(int fd, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int result = vdprintf(fd, format, arguments);
    va_end(arguments);
    return result;
}

#ifdef __GLIBC__
HOOK int __vdprintf_chk(int fd, int level, const char *format, va_list arguments)
{
    if (!descriptor_socket(fd))
        return REAL(__vdprintf_chk)(fd, level, format, arguments);
    char *text = NULL;
    int length = __vasprintf_chk(&text, level, format, arguments);
    return write_formatted(fd, text, length);
}

HOOK int __dprintf_chk(int fd, int level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int result = __vdprintf_chk(fd, level, format, arguments);
    va_end(arguments);
    return result;
}
#endif
