// What one end of a run saw: the total bytes over time, and each flow's bytes in the window.
#ifndef SCRIPTS_BENCH_TRACE_H
#define SCRIPTS_BENCH_TRACE_H

#include "scripts/bench/common.h"

#define FLOWS_MAX 10000
#define TRACE_MS 60000

// Traffic begins at `start`, and the measured window runs from `warm` to `end`.
static struct {
    int64_t start_ns, warm_ns, end_ns;
} plan;

static struct {
    _Atomic uint64_t total;
    uint64_t flows[FLOWS_MAX];
    struct {
        _Atomic int64_t time_ns;
        _Atomic uint64_t total;
    } last_of_ms[TRACE_MS];
} trace;

// The driver sends it to both ends, once every connection stands.
static inline void read_plan(void)
{
    char line[128];
    char *rest = fgets(line, sizeof line, stdin);
    if (!rest)
        errx(1, "no plan");
    plan.start_ns = strtoll(rest, &rest, 10);
    plan.warm_ns = strtoll(rest, &rest, 10);
    plan.end_ns = strtoll(rest, &rest, 10);
    if (plan.end_ns - plan.start_ns > TRACE_MS * (int64_t)NS_PER_MS)
        errx(1, "the run is too long");
}

static inline void trace_add(int flow, uint64_t bytes)
{
    uint64_t total = ADD_RELAXED(&trace.total, bytes) + bytes;
    int64_t time_ns = now_ns();
    if (time_ns < plan.start_ns || time_ns >= plan.end_ns)
        return;
    size_t ms = (time_ns - plan.start_ns) / NS_PER_MS;
    STORE_RELAXED(&trace.last_of_ms[ms].time_ns, time_ns - plan.start_ns);
    STORE_RELAXED(&trace.last_of_ms[ms].total, total);
    if (time_ns >= plan.warm_ns)
        trace.flows[flow] += bytes;
}

// Ends a JSON object.
static inline void trace_print(int flow_count)
{
    printf("\"samples\": [[0, 0]");
    for (size_t ms = 0; ms < TRACE_MS; ms++) {
        if (trace.last_of_ms[ms].total > 0)
            printf(", [%" PRId64 ", %" PRIu64 "]", LOAD_RELAXED(&trace.last_of_ms[ms].time_ns),
                   LOAD_RELAXED(&trace.last_of_ms[ms].total));
    }
    printf("], \"flows\": [");
    for (int flow = 0; flow < flow_count; flow++)
        printf("%s%" PRIu64, flow ? ", " : "", trace.flows[flow]);
    printf("]}\n");
    fflush(stdout);
}

#endif
