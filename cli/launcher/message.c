#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"

static const char *log_file;

// Under inetd a line on stderr would land in the client's data.
static bool stderr_is_network_socket(void)
{
    int family;
    socklen_t size = sizeof family;
    return getsockopt(STDERR_FILENO, SOL_SOCKET, SO_DOMAIN, &family, &size) == 0 &&
           family != AF_UNIX;
}

static void write_line(const char *line, size_t length)
{
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    int fd = log_file != NULL ? open(log_file, flags, 0666) : -1;
    bool written = fd >= 0 && write(fd, line, length) >= 0;
    if (fd >= 0)
        close(fd);
    if (!written && !stderr_is_network_socket())
        fwrite(line, 1, length, stderr);
}

void messages_setup(const struct settings *settings)
{
    log_file = settings->log_file;
    log_setup(settings->log, write_line);
}

void say(enum log_level level, const char *format, ...)
{
    char message[LOG_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_line(level, message);
}

__attribute__((format(printf, 1, 0))) static void print_error(const char *format, va_list arguments)
{
    char message[2 * LOG_LINE_MAX];
    vsnprintf(message, sizeof message, format, arguments);
    if (!stderr_is_network_socket())
        fprintf(stderr, "bwthrottle: %s\n", message);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    exit(EXIT_BAD_SETTING);
}

const char *quoted(const char *string)
{
    static char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add_quoted(&text, string, strlen(string));
    return buffer;
}

void finish_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write to standard output: %s", strerror(errno));
    exit(EXIT_SUCCESS);
}
