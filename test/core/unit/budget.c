#include "core/retry/budget.h"

#include "test/core/unit/captured_log.h"
#include "test/support/check.h"

#define SECOND INT64_C(1000000000)

static struct budget budget;

static void start_empty(const struct retry_settings *settings)
{
    budget_init(&budget, settings, 0);
    CHECK(budget_pay(&budget, settings, settings->capacity, 0));
}

static uint64_t balance(void)
{
    return bucket_balance(&budget.bucket);
}

TEST(fractional_rewards_add_up_to_whole_tokens)
{
    struct retry_settings settings = {.capacity = 10, .success_reward_billionths = 400000000};
    start_empty(&settings);
    static const uint64_t expected[] = {0, 0, 1, 1, 2};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        budget_reward(&budget, &settings, 0);
        CHECK_EQ(balance(), expected[i]);
    }
}

TEST(neither_rewards_nor_refunds_lift_the_balance_over_capacity)
{
    struct retry_settings settings = {.capacity = 10, .success_reward_billionths = 2 * FIXED_ONE};
    budget_init(&budget, &settings, 0);
    for (int i = 0; i < 20; i++)
        budget_reward(&budget, &settings, 1);
    budget_refund(&budget, 5);
    CHECK_EQ(balance(), 10);
}

TEST(a_cost_is_paid_whole_or_not_at_all_and_zero_always_passes)
{
    struct retry_settings settings = {.capacity = 12};
    budget_init(&budget, &settings, 0);
    CHECK(budget_pay(&budget, &settings, 5, 0));
    CHECK(budget_pay(&budget, &settings, 5, 0));
    CHECK(!budget_pay(&budget, &settings, 5, 0));
    CHECK(budget_pay(&budget, &settings, 2, 0));
    CHECK(budget_pay(&budget, &settings, 0, 0));
}

TEST(a_slow_refill_keeps_its_remainder_where_rewards_add_to_it)
{
    struct retry_settings settings = {
        .capacity = 10, .refill_billionths = 1000000, .success_reward_billionths = 900000000};
    start_empty(&settings);
    CHECK_EQ(budget_refill(&budget, &settings, 1100 * SECOND), 1);
    CHECK_EQ(budget.fraction.billionths, 100000000);
    budget_reward(&budget, &settings, 0);
    CHECK_EQ(balance(), 2);
}

TEST(the_refill_is_the_same_however_often_it_runs)
{
    struct retry_settings settings = {.capacity = 1000, .refill_billionths = 1333333337};
    struct prng prng = prng_seeded(1);
    start_empty(&settings);
    for (int64_t now_ns = 0; now_ns < 100 * SECOND; now_ns += prng_below(&prng, 2000000))
        budget_refill(&budget, &settings, now_ns);
    CHECK_EQ(budget_refill(&budget, &settings, 100 * SECOND), 133);
    CHECK_EQ(budget.fraction.billionths, 333333700);
}

TEST(a_clock_that_steps_back_earns_nothing_twice)
{
    struct retry_settings settings = {.capacity = 100, .refill_billionths = FIXED_ONE};
    start_empty(&settings);
    CHECK_EQ(budget_refill(&budget, &settings, 10 * SECOND), 10);
    CHECK_EQ(budget_refill(&budget, &settings, 4 * SECOND), 10);
    CHECK_EQ(budget_refill(&budget, &settings, 11 * SECOND), 11);
}

TEST(the_largest_refill_over_decades_just_fills_the_budget)
{
    struct retry_settings settings = {.capacity = RETRY_TOKENS_MAX,
                                      .refill_billionths = RETRY_TOKENS_MAX * FIXED_ONE - 1};
    start_empty(&settings);
    CHECK_EQ(budget_refill(&budget, &settings, AGES_NS), RETRY_TOKENS_MAX);
}

TEST(an_invalid_accumulator_resets_to_zero_with_an_error)
{
    struct retry_settings settings = {.capacity = 10, .success_reward_billionths = 400000000};
    capture_log(LEVEL_ERROR);
    start_empty(&settings);
    budget.fraction.billionths = 7 * FIXED_ONE;
    budget_reward(&budget, &settings, 0);
    CHECK_EQ(balance(), 0);
    CHECK_EQ(budget.fraction.billionths, 400000000);
    CHECK_EQ(captured_lines, 1);
    CHECK_CONTAINS(captured_log, "reset to zero");
}
