// One-line messages. Logging neither allocates nor locks, and leaves errno alone.
#ifndef CORE_BASE_LOG_H
#define CORE_BASE_LOG_H

#include <stdbool.h>
#include <stddef.h>

#define LOG_LINE_MAX 512

enum log_level {
    LEVEL_OFF,
    LEVEL_ERROR,
    LEVEL_WARN,
    LEVEL_INFO,
    LEVEL_DEBUG,
};

// Receives a whole line, with its "bwthrottle: " prefix and its newline.
typedef void log_sink(const char *line, size_t length);

// Until this is called, messages are dropped.
void log_setup(enum log_level level, log_sink *sink);
bool log_enabled(enum log_level level);
void log_line(enum log_level level, const char *message);

#endif
