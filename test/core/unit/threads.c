// Many threads on the real clock, with the refiller as a real thread. Waiters sleep without a
// deadline, so a lost wake-up is a hang.
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>

#include "core/tokens/nap.h"
#include "core/tokens/refiller.h"
#include "test/support/check.h"

#define THREADS 16
#define RATE 4000000
#define BURST 20000
#define SLICE 20000
#define BYTES_EACH 100000
#define CALL_MAX_BYTES 9000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void wait_on(_Atomic uint32_t *word, uint32_t expected, int64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected,
            deadline_ns == NEVER_NS ? NULL : &deadline, NULL, FUTEX_BITSET_MATCH_ANY);
}

static void wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

static const struct platform platform = {
    .now_ns = now_ns, .lock = lock, .unlock = unlock, .wait = wait_on, .wake = wake};

static struct meter meter;
static struct refiller refiller;
static struct rate_source sources[2];
static struct limiter limiters[2];
static const struct chain chain = {2, {&limiters[0], &limiters[1]}};
static struct flow flows[THREADS];

static bool use_thread = true;
static uint64_t burst = BURST;
static _Atomic int naps;
static pthread_t refiller_thread;
static int refiller_starts;
static _Atomic int senders_left;

static void *run_refiller(void *unused)
{
    refiller_run(&refiller);
    return unused;
}

// Locked.
static void ensure_refiller(void)
{
    if (!use_thread || refiller.running)
        return;
    if (refiller_starts++ > 0)
        pthread_join(refiller_thread, NULL);
    refiller.running = true;
    CHECK_EQ(pthread_create(&refiller_thread, NULL, run_refiller, NULL), 0);
}

static struct permit acquire(struct flow *flow, uint64_t tokens, bool whole)
{
    struct permit permit = flow_take(flow, tokens, whole);
    while (permit.bytes == 0) {
        static _Atomic uint32_t nothing;
        struct nap nap;
        if (nap_begin(&nap, flow, UP, whole ? tokens : 1, NEVER_NS)) {
            naps++;
            wait_on(&nothing, 0, nap.until_ns);
            nap_end(&nap);
            permit = flow_take(flow, tokens, whole);
            continue;
        }
        lock();
        permit = flow_acquire(flow, tokens, whole);
        if (permit.bytes > 0) {
            unlock();
            break;
        }
        ensure_refiller();
        uint32_t seen = flow_prepare_sleep(flow);
        int64_t deadline_ns = use_thread ? NEVER_NS : flow_estimate_ns(flow);
        unlock();
        wait_on(&flow->wakes, seen, deadline_ns);
    }
    return permit;
}

static void *send_all(void *flow)
{
    static _Atomic int seed;
    struct prng prng = prng_seeded(seed++);
    for (uint64_t left = BYTES_EACH; left > 0;) {
        uint64_t size = prng_between(&prng, 1, min_u64(left, CALL_MAX_BYTES));
        struct permit permit = acquire(flow, size, prng_below(&prng, 4) == 0);
        uint64_t taken = permit.bytes;
        uint64_t used = prng_below(&prng, 4) == 0 ? prng_below(&prng, taken) : taken;
        CHECK_LE(taken, size);
        CHECK_EQ(permit_claim(&permit, used), TOKENS_OK);
        permit_release(&permit);
        left -= used;
    }
    senders_left--;
    return NULL;
}

// Runs the senders over `flow_count` flows, and `meddle` every millisecond or so meanwhile.
static void send_from_many_threads(int flow_count, void (*meddle)(struct prng *prng))
{
    pthread_t threads[THREADS];
    struct prng prng = prng_seeded(0);

    refiller_init(&refiller, &platform, &meter);
    for (int i = 0; i < 2; i++) {
        rate_source_init(&sources[i], (uint64_t)RATE << i, (struct burst){.bytes = burst});
        limiter_init(&limiters[i], &sources[i], &refiller);
    }
    for (int i = 0; i < THREADS; i++)
        flow_init(&flows[i], &chain, UP);

    int64_t start_ns = now_ns();
    senders_left = THREADS;
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, send_all, &flows[i % flow_count]), 0);
        // Where the burst allows naps, the rest break in on the first.
        while (burst > BURST && naps == 0 && senders_left == THREADS - i)
            usleep(100);
    }
    for (; meddle && senders_left > 0; usleep(1000))
        meddle(&prng);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK_LE(THREADS * BYTES_EACH, burst + SLICE + fixed_multiply(RATE, now_ns() - start_ns).whole);

    // The thread leaves by itself, and nothing is left waiting.
    CHECK_EQ(refiller_starts > 0, use_thread);
    if (use_thread)
        pthread_join(refiller_thread, NULL);
    CHECK_EQ(refiller_waiting(&refiller), 0);
    CHECK(!limiters[0].token_pool.queue && !limiters[1].token_pool.queue);
}

TEST(threads_with_a_flow_each_all_finish_within_the_limit)
{
    send_from_many_threads(THREADS, NULL);
}

TEST(threads_that_share_flows_all_finish_within_the_limit)
{
    send_from_many_threads(2, NULL);
}

TEST(threads_that_nap_and_threads_that_queue_all_finish_within_the_limit)
{
    burst = UINT64_C(4) * BURST;
    send_from_many_threads(THREADS, NULL);
    CHECK_GT(naps, 0);
}

TEST(waiters_do_the_refilling_when_there_is_no_thread)
{
    use_thread = false;
    send_from_many_threads(5, NULL);
}

static void withdraw_one(struct prng *prng)
{
    lock();
    flow_cancel(&flows[prng_below(prng, THREADS)]);
    unlock();
}

TEST(requests_withdrawn_by_another_thread_strand_nobody)
{
    send_from_many_threads(8, withdraw_one);
}

static void change_limit(struct prng *prng)
{
    rate_source_set_burst(&sources[0], (struct burst){.bytes = BURST});
    rate_source_set_rate(&sources[0], RATE >> prng_below(prng, 2), now_ns());
    rate_source_set_paused(&sources[1], prng_below(prng, 50) == 0, now_ns());
    usleep(200);
    rate_source_set_paused(&sources[1], false, now_ns());
}

TEST(limits_changed_without_the_lock_strand_nobody)
{
    send_from_many_threads(8, change_limit);
}

static void replace_refiller(struct prng *prng)
{
    (void)prng;
    lock();
    if (refiller.running)
        refiller_stop(&refiller);
    else if (refiller_waiting(&refiller) > 0)
        ensure_refiller();
    unlock();
}

TEST(the_thread_can_step_aside_and_come_back_while_others_wait)
{
    send_from_many_threads(8, replace_refiller);
    CHECK_GT(refiller_starts, 1);
}

static struct token_pool pool;
static _Atomic uint64_t claimed;

static void *take_until_empty(void *unused)
{
    struct permit permit;
    while (token_pool_try_acquire(&pool, 7, &permit) == TOKENS_OK) {
        CHECK_EQ(permit_claim(&permit, 3), TOKENS_OK);
        CHECK_EQ(permit_release(&permit), 0);
        claimed += 3;
    }
    return unused;
}

TEST(the_fast_path_neither_loses_nor_invents_a_token_under_contention)
{
    const uint64_t tokens = 600000;
    pthread_t threads[4];
    token_pool_init(&pool, tokens, tokens);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, take_until_empty, NULL), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    CHECK_EQ(claimed + bucket_balance(&pool.bucket), tokens);
    CHECK_LT(bucket_balance(&pool.bucket), 7);
}
