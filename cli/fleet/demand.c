#include "cli/fleet/demand.h"

#include <string.h>

// What a steady host is given over its use. The busy hosts go short by as much.
#define HEADROOM 1.02
// At a small share, one datagram can wait through a whole window in which nothing passes.
#define DATAGRAM_MAX_BYTES 65536

// What a host asks for when it has filled its share, and when it has also waited throughout.
#define SMALL_GROWTH 1.05
#define LARGE_GROWTH 1.25

static bool has_waited(const struct window *window, double part)
{
    return window->waited_seconds >= part * window->seconds &&
           window->bytes + DATAGRAM_MAX_BYTES >= 0.8 * window->allowed_bytes;
}

static bool has_used(const struct window *window, double part)
{
    return window->waited_seconds > 0 && window->bytes >= part * window->allowed_bytes;
}

// A busy host is allowed a poor window, or each hiccup would move every share. One that was idle
// need not work its way up.
static bool wants_all(const struct demand *demand, const struct window *window)
{
    if (demand->rate == DEMAND_ALL)
        return has_waited(window, 0.8) || has_used(window, 0.95);
    double little = window->allowed_bytes / window->seconds / 4;
    bool was_idle = (double)demand->rate < little || demand->was_idle;
    return was_idle && has_waited(window, 0.8);
}

static uint64_t as_rate(double rate)
{
    return rate < (double)DEMAND_ALL ? (uint64_t)rate : DEMAND_ALL;
}

// The mean of the recent windows, which starts afresh when the use has clearly changed.
static double steady_use(struct demand *demand, double use)
{
    demand->was_idle = use > demand->recent[0] * 4;
    if (use < demand->recent[0] / 2 || use > demand->recent[0] * 2)
        demand->count = 0;
    memmove(&demand->recent[1], &demand->recent[0], sizeof demand->recent - sizeof(double));
    demand->recent[0] = use;
    if (demand->count < DEMAND_WINDOWS)
        demand->count++;
    double sum = 0;
    for (unsigned i = 0; i < demand->count; i++)
        sum += demand->recent[i];
    return sum / demand->count;
}

static void want_all(struct demand *demand)
{
    *demand = (struct demand){.rate = DEMAND_ALL, .is_behind = true};
}

static void ask_for_more(struct demand *demand, double allowed, bool is_backlogged)
{
    // Filling a share that is less than was asked for is no sign of wanting more still.
    bool has_what_it_asked = allowed >= 0.99 * (double)demand->rate;
    if (demand->pressure == PRESSURE_HIGH) {
        want_all(demand);
    } else if (is_backlogged || (demand->pressure == PRESSURE_LOW && has_what_it_asked)) {
        demand->pressure = PRESSURE_HIGH;
        demand->is_behind = true;
        demand->rate = as_rate(allowed * LARGE_GROWTH);
    } else if (has_what_it_asked) {
        demand->pressure = PRESSURE_LOW;
        demand->rate = as_rate(allowed * SMALL_GROWTH);
    }
}

// Waiting alone says little: a program that writes in lumps waits however large its share is, and
// fills it in the windows that catch one lump more.
void demand_observe(struct demand *demand, const struct window *window)
{
    if (wants_all(demand, window)) {
        want_all(demand);
        return;
    }
    double use = window->bytes / window->seconds;
    double mean = steady_use(demand, use);
    bool is_backlogged = has_waited(window, 0.95);
    if (is_backlogged || has_used(window, 0.99)) {
        ask_for_more(demand, window->allowed_bytes / window->seconds, is_backlogged);
        return;
    }
    // The window in which a program catches up says nothing about the next.
    if (demand->is_behind)
        demand->count = 0;
    demand->rate = as_rate((demand->is_behind ? use : mean) * HEADROOM);
    demand->is_behind = false;
    demand->pressure = PRESSURE_NONE;
}
