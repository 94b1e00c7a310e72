#include "core/auto/auto_log.h"

#include "core/base/log.h"
#include "core/base/text.h"

void auto_log_blind(enum direction direction, uint64_t rate)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "auto has no TCP traffic to measure the link by, and holds ");
    text_add(&text, direction == UP ? "uploads at " : "downloads at ");
    text_add_rate(&text, rate);
    text_add(&text, "; raise that with --auto-min");
    log_line(LEVEL_WARN, buffer);
}

void auto_log_local(enum direction direction, uint64_t most)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "auto sees only peers on this machine, such as a proxy, and not the link, so ");
    text_add(&text, direction == UP ? "uploads" : "downloads");
    if (most == RATE_MAX) {
        text_add(&text, " have no limit; limit the proxy instead, or set --auto-max");
    } else {
        text_add(&text, " may take all of --auto-max, ");
        text_add_rate(&text, most);
    }
    log_line(LEVEL_WARN, buffer);
}

void auto_log_step(enum direction direction, const struct governor *governor,
                   const struct observation *seen)
{
    static const char phases[][9] = {"starting", "growing", "draining"};
    static const char stages[][10] = {"", ", dip", ", pulse", ", waiting"};
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, direction == UP ? "auto up: " : "auto down: ");
    text_add(&text, phases[min_i64(governor->phase, PHASE_DRAINING)]);
    text_add(&text, " at ");
    text_add_rate(&text, (uint64_t)governor->rate);
    text_add(&text, ", delivered ");
    text_add_size(&text, (uint64_t)seen->delivered);
    text_add(&text, "/s, round trip ");
    text_add_duration(&text, (uint64_t)seen->round_trip_us * 1000);
    text_add(&text, ", delay ");
    text_add_duration(&text, (uint64_t)seen->delay_us * 1000);
    text_add(&text, ", jitter ");
    text_add_duration(&text, (uint64_t)governor->link.jitter_us * 1000);
    text_add(&text, ", foreign ");
    text_add_duration(&text, (uint64_t)governor->foreign.delay_us * 1000);
    text_add(&text, stages[min_i64(governor->foreign.trial.stage, TRIAL_WAIT)]);
    text_add(&text, seen->has_paused ? ", paused" : "");
    text_add(&text, seen->has_backlog ? ", backlog" : "");
    text_add(&text, seen->has_loss ? ", loss" : "");
    log_line(LEVEL_DEBUG, buffer);
}
