// Puts the STATS line where the setting says.
#ifndef CORE_OS_STATS_H
#define CORE_OS_STATS_H

#include <string.h>

#include "core/base/log.h"
#include "core/throttle/report.h"

static inline bool stats_go_to_stderr(const struct settings *settings)
{
    return settings->stats != NULL && strcmp(settings->stats, "-") == 0;
}

// STATS must be set, and `path` leads to its file. A failure is logged. Async-signal-safe, if
// `to_stderr` is.
void stats_write(const struct report *report, const char *path, log_sink *to_stderr);

#endif
