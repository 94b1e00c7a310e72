// A retry budget on a fake clock.
#ifndef TEST_UNIT_RETRY_FIXTURE_H
#define TEST_UNIT_RETRY_FIXTURE_H

#include <errno.h>
#include <pthread.h>

#include "core/retry/retry.h"
#include "test/support/check.h"

#define MS INT64_C(1000000)

static _Atomic int64_t clock_ns = 1000 * MS;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t locks_taken;
static struct settings settings;
static struct retries retries;

static int64_t read_clock(void)
{
    return clock_ns;
}

static void lock(void)
{
    pthread_mutex_lock(&mutex);
    locks_taken++;
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

// With the default costs and window, which a test may change afterwards.
static inline void start(uint64_t capacity)
{
    static const struct platform platform = {.now_ns = read_clock, .lock = lock, .unlock = unlock};
    settings.retry = (struct retry_settings){.enabled = true,
                                             .capacity = capacity,
                                             .cost = 5,
                                             .timeout_cost = 10,
                                             .regeneration = 1,
                                             .window_ns = 5000 * MS};
    retries_init(&retries, &settings, &platform);
}

// 10.0.0.0 plus `host`.
static inline struct endpoint ipv4(uint32_t host, uint16_t port)
{
    return (struct endpoint){
        {[10] = 0xff, 0xff, 10, (uint8_t)(host >> 16), (uint8_t)(host >> 8), (uint8_t)host},
        port,
        TRANSPORT_TCP};
}

// Makes an attempt that would end in `error`. Returns the refusal, or 0 if it went out.
static inline int dial(struct endpoint peer, int error)
{
    struct attempt attempt;
    int refusal = retry_begin(&retries, &attempt, &peer);
    if (refusal == 0)
        retry_end(&retries, &attempt, error);
    return refusal;
}

static inline int count_sent(struct endpoint peer, int error, int attempts)
{
    int sent = 0;
    while (attempts-- > 0)
        sent += dial(peer, error) == 0;
    return sent;
}

// -1 if the table has no entry.
static inline int64_t balance(struct endpoint peer)
{
    pthread_mutex_lock(&mutex);
    struct destination *destination = destination_find(&retries.destinations, &peer);
    int64_t tokens = destination ? (int64_t)bucket_balance(&destination->budget.bucket) : -1;
    pthread_mutex_unlock(&mutex);
    return tokens;
}

#endif
