#include "test/core/unit/retry_fixture.h"

#define THREADS 4
#define ROUNDS 20000
#define SERVER ipv4(1, 443)

static _Atomic uint32_t next_host;
static _Atomic int sent;

static void run_threads(void *(*body)(void *))
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, body, NULL), 0);
    for (size_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

static void *earn(void *unused)
{
    struct destination *destination =
        destination_find(&retries.destinations, (struct endpoint[]){SERVER});
    for (int i = 0; i < ROUNDS; i++) {
        dial(SERVER, 0);
        budget_refill(&destination->budget, &settings.retry, atomic_fetch_add(&clock_ns, MS) + MS);
    }
    return unused;
}

TEST(rewards_and_refills_from_many_threads_add_up_exactly)
{
    start(RETRY_TOKENS_MAX);
    settings.retry.cost = RETRY_TOKENS_MAX;
    count_sent(SERVER, ECONNREFUSED, 2);
    settings.retry.window_ns = 0;
    settings.retry.regeneration = 0;
    settings.retry.success_reward_billionths = 300000000;
    settings.retry.refill_billionths = 700000000;
    run_threads(earn);
    CHECK_EQ(balance(SERVER), 24000 + 56); // 80,000 rewards and 80 seconds
}

static void *hammer(void *unused)
{
    sent += count_sent(SERVER, ECONNREFUSED, ROUNDS);
    return unused;
}

TEST(threads_together_spend_no_more_than_the_budget)
{
    start(100000);
    dial(SERVER, ECONNREFUSED);
    run_threads(hammer);
    CHECK_EQ(sent, 20000);
}

static void *churn(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        uint32_t host = next_host++;
        dial(ipv4(host, 80), ECONNREFUSED);
        // These are the entries that are being evicted.
        int64_t tokens = balance(ipv4((host + 500) % DESTINATIONS_MAX, 80));
        CHECK(tokens == -1 || tokens == 20);
        CHECK_EQ(dial(SERVER, 0), ECONNREFUSED);
    }
    return unused;
}

TEST(lookups_stay_right_while_other_threads_add_and_evict)
{
    start(20);
    count_sent(SERVER, ECONNREFUSED, 5);
    run_threads(churn);
    CHECK_LE(HASH_COUNT(retries.destinations.table), DESTINATIONS_MAX);
}
