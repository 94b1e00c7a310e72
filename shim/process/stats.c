#include "shim/process/stats.h"

#include <errno.h>
#include <string.h>

#include "core/base/arena.h"
#include "core/throttle/report.h"
#include "shim/hooks/stream.h"
#include "shim/socket/attempt.h"
#include "shim/state/output.h"
#include "shim/state/process.h"
#include "shim/sys/kernel.h"

static _Atomic bool written;
static bool forked;

static bool goes_to_stderr(void)
{
    return process.settings.stats && strcmp(process.settings.stats, "-") == 0;
}

static bool used_the_network(const struct report *report)
{
    const struct meter *meter = report->throttle->refiller.meter;
    return LOAD_RELAXED(&meter->bytes[UP]) || LOAD_RELAXED(&meter->bytes[DOWN]) ||
           (report->retry && (report->retry->attempts || report->retry->refusals));
}

static void warn_unwritten(const char *path, int error)
{
    char message[LOG_LINE_MAX];
    struct text text = text_in(message, sizeof(message));
    text_add(&text, "BWTHROTTLE_STATS: cannot write to ");
    text_add_quoted(&text, path, strlen(path));
    text_add(&text, ": ");
#if GLIBC_MINOR >= 32
    text_add(&text, strerrordesc_np(error)); // strerror may load translations
#else
    text_add(&text, strerror(error));
#endif
    log_line(LEVEL_WARN, message);
}

void stats_write(void)
{
    const char *path = process.settings.stats;
    if (!path || atomic_exchange(&written, true))
        return;
    struct report report = {&process.throttle, program_invocation_short_name,
                            (uint64_t)KERNEL(SYS_getpid), attempts_counts()};
    char *line = forked && !used_the_network(&report) ? NULL : arena_map(REPORT_MAX);
    if (!line)
        return;
    struct text text = text_in(line, REPORT_MAX);
    if (goes_to_stderr()) {
        report_readable(&report, &text);
        output_to_stderr(line, text.length);
    } else {
        report_json(&report, &text);
        int result = output_to_file(path, line, text.length);
        if (result < 0)
            warn_unwritten(path, -result);
    }
    arena_unmap(line, REPORT_MAX);
}

void stats_forked(void)
{
    STORE_RELAXED(&written, false);
    forked = true;
}

void stats_flush_streams(void)
{
    if (process_is_throttling() && process.settings.stats)
        streams_flush_at_exit();
}

void stats_before_stderr_closes(void)
{
    if (process_is_throttling() && goes_to_stderr() && !process_is_borrowed())
        stats_write();
}
