// The clockless pool: bucket, permits, acquirers and the queue.
#include "core/tokens/token_pool.h"

#include "test/support/check.h"

#define CAPACITY 100

struct waiter {
    struct acquirer acquirer;
    int wakes;
    int arrival; // its number among all requests
};

static struct token_pool pool;
static int arrivals;
static int last_woken;

// Every test thereby checks that nobody is woken ahead of an earlier arrival.
static void on_wake(struct acquirer *acquirer)
{
    struct waiter *waiter = CONTAINER_OF(acquirer, struct waiter, acquirer);
    CHECK_GT(waiter->arrival, last_woken);
    last_woken = waiter->arrival;
    waiter->wakes++;
}

static void queue(struct waiter *waiter, uint64_t tokens)
{
    *waiter = (struct waiter){.arrival = ++arrivals};
    acquirer_init(&waiter->acquirer, on_wake);
    CHECK_EQ(token_pool_enqueue(&pool, &waiter->acquirer, tokens), TOKENS_PENDING);
}

// The size of its grant, or 0.
static uint64_t collect(struct waiter *waiter)
{
    struct permit permit = {0};
    return acquirer_poll(&waiter->acquirer, &permit) == TOKENS_OK ? permit_claim_all(&permit) : 0;
}

static struct permit acquire(uint64_t tokens)
{
    struct permit permit = {0};
    CHECK_EQ(token_pool_try_acquire(&pool, tokens, &permit), TOKENS_OK);
    return permit;
}

static uint64_t balance(void)
{
    return bucket_balance(&pool.bucket);
}

TEST(a_permit_released_unused_is_refunded_whole)
{
    token_pool_init(&pool, CAPACITY, CAPACITY);
    struct permit permit = acquire(40);
    CHECK_EQ(balance(), 60);
    permit_release(&permit);
    CHECK_EQ(balance(), 100);
}

TEST(a_claim_beyond_the_grant_fails_and_the_unclaimed_rest_is_refunded)
{
    token_pool_init(&pool, CAPACITY, CAPACITY);
    struct permit permit = acquire(40);
    CHECK_EQ(permit_claim(&permit, 41), TOKENS_CLAIM_EXCEEDS_GRANT);
    CHECK_EQ(permit_claim(&permit, 10), TOKENS_OK);
    CHECK_EQ(permit_claim(&permit, 20), TOKENS_OK);
    CHECK_EQ(permit_claim(&permit, 11), TOKENS_CLAIM_EXCEEDS_GRANT);
    permit_release(&permit);
    CHECK_EQ(balance(), 70);
}

TEST(a_permit_claimed_whole_or_released_twice_refunds_nothing_more)
{
    token_pool_init(&pool, CAPACITY, CAPACITY);
    struct permit claimed = acquire(40);
    struct permit released = acquire(10);
    CHECK_EQ(permit_claim_all(&claimed), 40);
    permit_release(&claimed);
    permit_release(&released);
    permit_release(&released);
    CHECK_EQ(balance(), 60);
}

TEST(the_fast_path_takes_all_or_nothing)
{
    struct permit permit = {0};
    token_pool_init(&pool, CAPACITY, 30);
    CHECK_EQ(token_pool_try_acquire(&pool, 31, &permit), TOKENS_PENDING);
    CHECK_EQ(balance(), 30);
    CHECK_EQ(token_pool_try_acquire(&pool, 30, &permit), TOKENS_OK);
    CHECK_EQ(balance(), 0);
}

TEST(a_request_is_funded_over_several_refills_and_woken_once)
{
    struct waiter waiter;
    struct permit permit = {0};
    token_pool_init(&pool, CAPACITY, 0);
    queue(&waiter, 50);
    CHECK_EQ(token_pool_refill(&pool, 20), 30);
    CHECK_EQ(token_pool_refill(&pool, 20), 10);
    CHECK_EQ(acquirer_poll(&waiter.acquirer, &permit), TOKENS_PENDING);
    CHECK_EQ(waiter.wakes, 0);
    CHECK_EQ(token_pool_refill(&pool, 10), 0);
    CHECK_EQ(collect(&waiter), 50);
    CHECK_EQ(waiter.wakes, 1);
}

TEST(a_small_request_does_not_skip_the_head)
{
    struct waiter waiters[3];
    token_pool_init(&pool, CAPACITY, 0);
    queue(&waiters[0], 30);
    queue(&waiters[1], 50);
    CHECK_EQ(token_pool_refill(&pool, 40), 40);
    CHECK_EQ(collect(&waiters[0]), 30);
    struct permit permit = {0};
    CHECK_EQ(token_pool_try_acquire(&pool, 5, &permit), TOKENS_PENDING);
    queue(&waiters[2], 5);
    CHECK_EQ(collect(&waiters[2]), 0);
    CHECK_EQ(token_pool_refill(&pool, 40), 5);
    CHECK_EQ(collect(&waiters[1]), 50);
    CHECK_EQ(collect(&waiters[2]), 0);
    CHECK_EQ(token_pool_refill(&pool, 5), 0);
    CHECK_EQ(collect(&waiters[2]), 5);
}

TEST(a_refill_stops_at_the_capacity)
{
    token_pool_init(&pool, CAPACITY, 0);
    CHECK_EQ(token_pool_refill(&pool, 1000), 0);
    CHECK_EQ(balance(), 100);
}

TEST(a_refund_stops_at_the_capacity)
{
    token_pool_init(&pool, CAPACITY, CAPACITY);
    struct permit permit = acquire(60);
    token_pool_refill(&pool, 50);
    CHECK_EQ(permit_release(&permit), 50);
    CHECK_EQ(balance(), 100);
}

TEST(a_newcomer_may_take_a_refund_ahead_of_the_queue)
{
    struct waiter waiter;
    token_pool_init(&pool, CAPACITY, CAPACITY);
    struct permit permit = acquire(60);
    acquire(40);
    CHECK_EQ(permit_claim(&permit, 10), TOKENS_OK);
    queue(&waiter, 50);
    permit_release(&permit);
    CHECK_EQ(acquire(50).unclaimed, 50);
    CHECK_EQ(collect(&waiter), 0);
}

TEST(a_refill_gives_the_queue_what_the_bucket_holds)
{
    struct waiter waiter;
    token_pool_init(&pool, CAPACITY, 30);
    queue(&waiter, 50);
    CHECK_EQ(token_pool_refill(&pool, 5), 15);
    CHECK_EQ(balance(), 0);
}

TEST(a_request_larger_than_the_bucket_waits_for_all_it_needs)
{
    struct waiter waiter;
    token_pool_init(&pool, CAPACITY, CAPACITY);
    queue(&waiter, 350);
    CHECK_EQ(token_pool_refill(&pool, 200), 50);
    CHECK_EQ(token_pool_refill(&pool, 60), 0);
    CHECK_EQ(collect(&waiter), 350);
    CHECK_EQ(balance(), 10);
}

TEST(asking_for_no_tokens_is_an_error)
{
    struct acquirer acquirer;
    struct permit permit = {0};
    token_pool_init(&pool, CAPACITY, CAPACITY);
    acquirer_init(&acquirer, on_wake);
    CHECK_EQ(token_pool_try_acquire(&pool, 0, &permit), TOKENS_NONE_ASKED);
    CHECK_EQ(token_pool_enqueue(&pool, &acquirer, 0), TOKENS_NONE_ASKED);
}

TEST(the_savings_of_a_withdrawn_head_go_to_the_next_in_line)
{
    struct waiter waiters[2];
    token_pool_init(&pool, CAPACITY, 0);
    queue(&waiters[0], 80);
    queue(&waiters[1], 30);
    CHECK_EQ(token_pool_refill(&pool, 70), 10);
    acquirer_withdraw(&waiters[0].acquirer);
    CHECK_EQ(token_pool_refill(&pool, 0), 0);
    CHECK_EQ(waiters[0].wakes, 0);
    CHECK_EQ(collect(&waiters[1]), 30);
    CHECK_EQ(balance(), 40);
}

TEST(withdrawing_a_granted_request_refunds_it_once)
{
    struct waiter waiter;
    token_pool_init(&pool, CAPACITY, 0);
    queue(&waiter, 30);
    token_pool_refill(&pool, 30);
    acquirer_withdraw(&waiter.acquirer);
    acquirer_withdraw(&waiter.acquirer);
    CHECK_EQ(collect(&waiter), 0);
    CHECK_EQ(balance(), 30);
}

TEST(an_acquirer_serves_one_request_after_another)
{
    struct waiter waiter;
    token_pool_init(&pool, CAPACITY, 0);
    queue(&waiter, 1);
    for (int tokens = 1; tokens <= 5; tokens++) {
        CHECK_EQ(token_pool_refill(&pool, tokens), 0);
        CHECK_EQ(collect(&waiter), tokens);
        CHECK_EQ(waiter.wakes, tokens);
        waiter.arrival = ++arrivals;
        CHECK_EQ(token_pool_enqueue(&pool, &waiter.acquirer, tokens + 1), TOKENS_PENDING);
    }
}

TEST(closing_wakes_the_queue_and_refuses_everyone_even_after_a_refund)
{
    struct waiter waiter;
    struct permit refused;
    token_pool_init(&pool, CAPACITY, CAPACITY);
    struct permit out = acquire(60);
    queue(&waiter, 50);
    token_pool_close(&pool);
    CHECK_EQ(waiter.wakes, 1);
    CHECK_EQ(acquirer_poll(&waiter.acquirer, &refused), TOKENS_POOL_CLOSED);
    CHECK_EQ(permit_claim(&out, 10), TOKENS_OK);
    permit_release(&out);
    CHECK_EQ(token_pool_try_acquire(&pool, 1, &refused), TOKENS_POOL_CLOSED);
    CHECK_EQ(token_pool_enqueue(&pool, &waiter.acquirer, 1), TOKENS_POOL_CLOSED);
}

#define ACTORS 8

static struct actor {
    struct waiter waiter;
    struct permit permit;
} actors[ACTORS];

// Takes the next step in an actor's life, and returns how many tokens it claimed.
static uint64_t act(struct actor *actor, struct prng *prng)
{
    struct acquirer *acquirer = &actor->waiter.acquirer;
    uint64_t tokens = prng_between(prng, 1, CAPACITY * 3 / 2);
    if (actor->permit.unclaimed > 0) {
        bool fits = tokens <= actor->permit.unclaimed;
        CHECK_EQ(permit_claim(&actor->permit, tokens),
                 fits ? TOKENS_OK : TOKENS_CLAIM_EXCEEDS_GRANT);
        pool.spilled += permit_release(&actor->permit);
        return fits ? tokens : 0;
    }
    if (acquirer->state == ACQUIRER_IDLE) {
        if (token_pool_try_acquire(&pool, tokens, &actor->permit) == TOKENS_PENDING)
            queue(&actor->waiter, tokens);
    } else if (prng_below(prng, 8) == 0) {
        acquirer_withdraw(acquirer);
    } else {
        CHECK_EQ(acquirer_poll(acquirer, &actor->permit) == TOKENS_OK, actor->waiter.wakes);
    }
    return 0;
}

static uint64_t tokens_unclaimed(void)
{
    uint64_t tokens = balance() + pool.saved + pool.spilled;
    for (int i = 0; i < ACTORS; i++) {
        const struct acquirer *acquirer = &actors[i].waiter.acquirer;
        tokens += actors[i].permit.unclaimed;
        tokens += acquirer->state == ACQUIRER_GRANTED ? acquirer->tokens : 0;
    }
    return tokens;
}

TEST(random_histories_conserve_tokens_and_keep_the_order_of_arrival)
{
    for (int seed = 0; seed < 100; seed++) {
        struct prng prng = prng_seeded(seed);
        uint64_t issued = 0;
        uint64_t claimed = 0;
        memset(actors, 0, sizeof actors);
        token_pool_init(&pool, CAPACITY, 0);
        check_case("seed %d", seed);
        for (int step = 0; step < 2000; step++) {
            uint64_t tokens = prng_below(&prng, 3) ? 0 : prng_below(&prng, 1 + seed * 3);
            if (tokens > 0)
                token_pool_refill(&pool, tokens);
            else
                claimed += act(&actors[prng_below(&prng, ACTORS)], &prng);
            issued += tokens;
            CHECK_EQ(claimed + tokens_unclaimed(), issued);
            CHECK_LE(balance(), CAPACITY);
        }
    }
    CHECK_GT(last_woken, 1000);
}
