#include "core/network/trace.h"

#include "core/base/base.h"
#include "core/network/lines.h"

#define TIME_MAX_MS (86400U * 1000)

bool trace_parse(struct trace *trace, struct span file, struct text *why)
{
    struct lines lines = {.rest = file};
    unsigned latest_ms = 0;
    *trace = (struct trace){.times_ms = trace->times_ms};
    for (struct span line; lines_next(&lines, &line);) {
        unsigned time_ms;
        if (!span_to_unsigned(line, TIME_MAX_MS, &time_ms))
            return line_refuse(lines.number, line,
                               "a whole number of milliseconds is expected, up to 24 hours", why);
        if (time_ms < latest_ms)
            return line_refuse(lines.number, line, "it is earlier than the line before", why);
        trace->times_ms[trace->count++] = latest_ms = time_ms;
    }
    return latest_ms > 0 || text_refuse(why, "it has no time after 0; a line of 1 is 12 Mbit/s");
}

static uint64_t period_ms(const struct trace *trace)
{
    return trace->times_ms[trace->count - 1];
}

static uint64_t time_of_ms(const struct trace *trace, uint64_t chance)
{
    return chance / trace->count * period_ms(trace) + trace->times_ms[chance % trace->count];
}

// The first chance at or after that time.
static uint64_t find_chance(const struct trace *trace, uint64_t time_ms)
{
    uint64_t low = trace->chance;
    uint64_t high = (time_ms / period_ms(trace) + 1) * trace->count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (time_of_ms(trace, middle) < time_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t trace_take(struct trace *trace, int64_t now_ns, size_t *bytes)
{
    uint64_t now_ms = (uint64_t)(max_i64(now_ns - trace->began_ns, 0) / NS_PER_MS);
    if (time_of_ms(trace, trace->chance) < now_ms) {
        trace->chance = find_chance(trace, now_ms);
        trace->used_bytes = 0;
    }
    uint64_t time_ms = time_of_ms(trace, trace->chance);
    size_t taken = 0;
    while (taken < *bytes && time_of_ms(trace, trace->chance) == time_ms) {
        uint32_t part = (uint32_t)min_u64(*bytes - taken, TRACE_PACKET_BYTES - trace->used_bytes);
        taken += part;
        trace->used_bytes = (trace->used_bytes + part) % TRACE_PACKET_BYTES;
        trace->chance += trace->used_bytes == 0;
    }
    *bytes = taken;
    return max_i64(now_ns, trace->began_ns + (int64_t)time_ms * NS_PER_MS);
}

int64_t trace_take_whole(struct trace *trace, int64_t now_ns, size_t bytes)
{
    int64_t time_ns;
    do {
        size_t part = bytes;
        time_ns = trace_take(trace, now_ns, &part);
        bytes -= part;
    } while (bytes > 0);
    return time_ns;
}
