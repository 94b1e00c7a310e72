#include "core/os/stats.h"

#include "core/base/arena.h"
#include "core/base/errno_text.h"
#include "core/os/output.h"

static void warn_unwritten(const char *path, int error)
{
    char message[LOG_LINE_MAX];
    struct text text = text_in(message, sizeof(message));
    text_add(&text, "BWTHROTTLE_STATS: cannot write to ");
    text_add_quoted(&text, path, strlen(path));
    text_add(&text, ": ");
    text_add_error(&text, error);
    log_line(LEVEL_ERROR, message);
}

void stats_write(const struct report *report, const char *path, log_sink *to_stderr)
{
    const struct settings *settings = report->throttle->settings;
    char *line = arena_map(REPORT_MAX);
    if (!line)
        return;
    struct text text = text_in(line, REPORT_MAX);
    if (stats_go_to_stderr(settings)) {
        report_readable(report, &text);
        to_stderr(line, text.length);
    } else {
        report_json(report, &text);
        int result = output_append(path, line, text.length);
        if (result < 0)
            warn_unwritten(settings->stats, -result);
    }
    arena_unmap(line, REPORT_MAX);
}
