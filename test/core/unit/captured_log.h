// Collects what core/ logs.
#ifndef TEST_UNIT_CAPTURED_LOG_H
#define TEST_UNIT_CAPTURED_LOG_H

#include "core/base/log.h"

#include <string.h>

static char captured_log[8192];
static int captured_lines;

static inline void capture_line(const char *line, size_t length)
{
    captured_lines++;
    if (strlen(captured_log) + length < sizeof captured_log)
        strncat(captured_log, line, length);
}

// Also forgets what was captured before.
static inline void capture_log(enum log_level level)
{
    captured_log[0] = '\0';
    captured_lines = 0;
    log_setup(level, capture_line);
}

#endif
