#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "core/os/output.h"

static const char *log_file;

static void write_line(const char *line, size_t length)
{
    if (log_file == NULL || output_append(log_file, line, length) != 0)
        output_to_stderr(line, length);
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
    if (!output_is_network_socket(STDERR_FILENO))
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

const char *plain(const char *string)
{
    static char buffer[2 * PATH_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add_json(&text, string);
    return *string != '\0' && text.length == strlen(string) + 2 && strchr(buffer, '\\') == NULL
               ? string
               : buffer;
}

char *formatted(const char *format, ...)
{
    char *string;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&string, format, arguments);
    va_end(arguments);
    if (length < 0)
        fail("out of memory");
    return string;
}

void finish_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write to standard output: %s", strerror(errno));
    exit(EXIT_SUCCESS);
}

void *zeroed_once(void *kept, size_t size)
{
    if (kept == NULL && (kept = calloc(1, size)) == NULL)
        fail("out of memory");
    return kept;
}
