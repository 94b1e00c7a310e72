#include "shim/process/stats.h"

#include <errno.h>

#include "core/os/stats.h"
#include "shim/socket/attempt.h"
#include "shim/state/process.h"
#include "shim/state/say.h"
#include "shim/sys/kernel_call.h"
#include "shim/transfer/stream_table.h"

static _Atomic uint32_t written;

static bool used_the_network(const struct report *report)
{
    const struct meter *meter = report->throttle->refiller.meter;
    return LOAD_RELAXED(&meter->bytes[UP]) || LOAD_RELAXED(&meter->bytes[DOWN]) ||
           (report->retry && (report->retry->attempts || report->retry->refusals));
}

void stats_write_once(void)
{
    if (!process.settings.stats || !process_is_first_time(&written))
        return;
    struct report report = {&process.throttle, program_invocation_short_name,
                            (uint64_t)KERNEL(SYS_getpid), attempts_counts()};
    if (process_forks() == 0 || used_the_network(&report))
        stats_write(&report, say_on_stderr);
}

void stats_flush_streams(void)
{
    if (process_is_throttling() && process.settings.stats)
        streams_flush_at_exit();
}

void stats_before_stderr_closes(void)
{
    if (process_is_throttling() && stats_go_to_stderr(&process.settings) &&
        !process_is_vfork_child())
        stats_write_once();
}
