#include "core/base/log.h"

#include "core/base/text.h"

#include <errno.h>

// Written once, at start-up.
static enum log_level threshold;
static log_sink *destination;

void log_setup(enum log_level level, log_sink *sink)
{
    destination = sink;
    threshold = level;
}

bool log_enabled(enum log_level level)
{
    return level != LEVEL_OFF && level <= threshold && destination != NULL;
}

void log_line(enum log_level level, const char *message)
{
    if (!log_enabled(level))
        return;
    char line[LOG_LINE_MAX];
    struct text text = text_in(line, sizeof line - 1);
    text_add(&text, "bwthrottle: ");
    text_add(&text, message);
    for (size_t i = 0; i < text.length; i++)
        if ((unsigned char)line[i] < ' ' || line[i] == '\x7f')
            line[i] = '?';
    line[text.length] = '\n';
    line[text.length + 1] = '\0';

    int saved_errno = errno;
    destination(line, text.length + 1);
    errno = saved_errno;
}
