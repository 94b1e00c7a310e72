// The limit that a scenario runs under, and how long things may take there.
#ifndef TEST_SHIM_SCENARIO_PACE_H
#define TEST_SHIM_SCENARIO_PACE_H

#include <time.h>

#include "test/support/check.h"

// How late something may come on a busy machine before it is a stall.
#define STALL_MS 5000
// How long something may take that waits for nothing.
#define PROMPT_MS 100

// Too early, or a stall, fails at once. Merely late gets another try.
#define CHECK_TOOK(start_ms, least_ms, most_ms)                                                    \
    check_took(__FILE__, __LINE__, start_ms, least_ms, most_ms)
#define CHECK_PROMPT(start_ms) CHECK_TOOK(start_ms, 0, PROMPT_MS)
#define CHECK_TIMED_OUT(start_ms, timeout_ms) CHECK_TOOK(start_ms, timeout_ms, (timeout_ms)*13 / 10)

// The bytes moved at the rate. A range is for calls that may be paid for after they have returned.
#define CHECK_PACED(start_ms, bytes) CHECK_PACED_BETWEEN(start_ms, bytes, bytes)
#define CHECK_PACED_BETWEEN(start_ms, least, most)                                                 \
    CHECK_TOOK(start_ms, shortest_ms(least), longest_ms(most))

#define AWAIT(condition)                                                                           \
    for (int64_t until_ms = now_ms() + 2 * STALL_MS; !(condition); sleep_ms(2))                    \
    check_true(__FILE__, __LINE__, "in time: " #condition, now_ms() < until_ms)

static long rate;
static long burst;

__attribute__((constructor)) static void read_limit(void)
{
    const char *rate_text = getenv("BWTHROTTLE_RATE");
    const char *burst_text = getenv("BWTHROTTLE_BURST");

    rate = rate_text ? strtol(rate_text, NULL, 10) : 0;
    burst = burst_text ? strtol(burst_text, NULL, 10) : rate / 20;
}

static inline bool is_limited(void)
{
    return rate > 0;
}

static inline int64_t clock_ms(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static inline int64_t now_ms(void)
{
    return clock_ms(CLOCK_MONOTONIC);
}

static inline int64_t cpu_ms(void)
{
    return clock_ms(CLOCK_PROCESS_CPUTIME_ID);
}

static inline void sleep_ms(long duration_ms)
{
    struct timespec left = {duration_ms / 1000, duration_ms % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0)
        continue;
}

// The promise allows the burst, a slice and a call in flight on top of the rate.
static inline int64_t shortest_ms(int64_t bytes)
{
    return is_limited() ? (bytes - burst - rate / 50 - 2048) * 1000 / rate : 0;
}

// No burst, and four fifths of the rate. Two thirds take longer even with a burst, from 6 bursts
// up.
static inline int64_t longest_ms(int64_t bytes)
{
    return is_limited() ? bytes * 1250 / rate : STALL_MS;
}

static inline void check_took(const char *file, int line, int64_t start_ms, int64_t least_ms,
                              int64_t most_ms)
{
    int64_t took_ms = now_ms() - start_ms;
    const char *slack_ms = getenv("TEST_SLACK_MS");
    most_ms += slack_ms ? strtol(slack_ms, NULL, 10) : 0;
    check_order(file, line, "not too fast, in ms", took_ms, least_ms, CHECK_ABOVE | CHECK_EQUAL);
    check_order(file, line, "no stall, in ms", took_ms, most_ms + STALL_MS, CHECK_BELOW);
    if (took_ms <= most_ms)
        return;
    char what[64];
    snprintf(what, sizeof what, "%d ms, more than %d", (int)took_ms, (int)most_ms);
    check_too_slow(file, line, what);
}

#endif
