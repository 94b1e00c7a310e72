// The rate source, and the arithmetic that turns time into tokens.
#include "core/supply/rate_source.h"

#include "core/base/base.h"
#include "test/support/check.h"

#define START_NS (1000 * NS_PER_S)

static const uint64_t rates[] = {
    1, 3, 7, 1000, 1024, 999983, 999999999, 1000000001, RATE_MAX - 1, RATE_MAX,
};

static struct rate_source source;
static struct fraction carry;

static uint64_t draw_all(int64_t now_ns)
{
    struct pace pace = rate_source_pace(&source);
    int64_t duration_ns = spent_take_ns(&source.spent_until_ns, pace, now_ns, 0, UINT64_MAX);
    return fraction_add(&carry, fixed_multiply(pace.rate, duration_ns));
}

static void start_drained(uint64_t rate, struct burst burst)
{
    rate_source_init(&source, rate, burst);
    draw_all(START_NS);
    carry.billionths = 0;
}

TEST(a_product_keeps_its_fraction_and_saturates_when_too_large)
{
    struct fixed tiny = fixed_multiply(1, 1);
    struct fixed large = fixed_multiply(RATE_MAX, 3600 * NS_PER_S + 1);
    CHECK_EQ(tiny.whole, 0);
    CHECK_EQ(tiny.billionths, 1);
    CHECK_EQ(large.whole, UINT64_C(3958241859994699));
    CHECK_EQ(large.billionths, 511627776);
    CHECK_EQ(fixed_multiply(UINT64_MAX, UINT64_MAX).whole, UINT64_MAX);
    CHECK_EQ(fixed_multiply(RATE_MAX, AGES_NS).whole, UINT64_MAX);
}

TEST(a_wait_is_the_shortest_that_yields_its_tokens)
{
    struct prng prng = prng_seeded(1);
    CHECK_EQ(duration_rounded_up_ns(1, 3), 333333334);
    CHECK_EQ(duration_rounded_down_ns(1, 3), 333333333);
    CHECK_EQ(duration_rounded_up_ns(1, RATE_MAX), 1);
    CHECK_EQ(duration_rounded_up_ns(UINT64_MAX, 1), AGES_NS);
    for (int i = 0; i < 100000; i++) {
        uint64_t rate = prng_between(&prng, 1, RATE_MAX >> prng_below(&prng, 41));
        uint64_t tokens = prng_between(&prng, 1, rate << prng_below(&prng, 20));
        int64_t duration_ns = duration_rounded_up_ns(tokens, rate);
        CHECK_GE(fixed_multiply(rate, duration_ns).whole, tokens);
        CHECK_LT(fixed_multiply(rate, duration_ns - 1).whole, tokens);
        CHECK_LE(duration_ns - duration_rounded_down_ns(tokens, rate), 1);
    }
}

TEST(uneven_steps_add_up_to_the_exact_rate_from_one_byte_to_a_tebibyte)
{
    struct prng prng = prng_seeded(2);
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        const int64_t end_ns = START_NS + 60 * NS_PER_S;
        uint64_t total = 0;
        check_case("rate %llu", (unsigned long long)rates[i]);
        start_drained(rates[i], (struct burst){0});
        for (int64_t now_ns = START_NS; now_ns < end_ns;) {
            now_ns = min_i64(end_ns, now_ns + (int64_t)prng_between(&prng, 1, 7 * NS_PER_MS));
            total += draw_all(now_ns);
        }
        CHECK_EQ(total, rates[i] * 60);
        CHECK_EQ(carry.billionths, 0);
    }
}

TEST(a_quiet_spell_of_any_length_yields_one_burst)
{
    static const struct {
        uint64_t rate;
        struct burst burst;
        uint64_t tokens;
    } cases[] = {
        {1000000, {0}, 50000},
        {1000, {0}, 512},
        {1, {0}, 512},
        {RATE_MAX, {0}, UINT64_C(54975581388)},
        {1000, {.bytes = 100}, 100},
        {3, {.bytes = 1000}, 1000},
        {1000, {.duration_ns = 2 * NS_PER_S}, 2000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_case("case %zu", i);
        start_drained(cases[i].rate, cases[i].burst);
        CHECK_EQ(draw_all(START_NS + 86400 * NS_PER_S), cases[i].tokens);
        CHECK_EQ(draw_all(START_NS + 86400 * NS_PER_S), 0);
    }
}

TEST(a_new_source_has_its_burst_even_just_after_boot)
{
    rate_source_init(&source, 1, (struct burst){.bytes = 4096});
    CHECK_EQ(draw_all(0), 4096);
}

TEST(a_clock_that_steps_back_never_pays_for_the_same_time_twice)
{
    start_drained(1000, (struct burst){0});
    CHECK_EQ(draw_all(START_NS - NS_PER_S), 0);
    CHECK_EQ(draw_all(START_NS), 0);
    CHECK_EQ(draw_all(START_NS + 10 * NS_PER_MS), 10);
}

TEST(a_draw_takes_nothing_below_its_least_and_nothing_above_its_most)
{
    const int64_t now_ns = START_NS + 100 * NS_PER_MS;
    start_drained(1000, (struct burst){0});
    CHECK_EQ(spent_take_ns(&source.spent_until_ns, rate_source_pace(&source), now_ns, 101, 200), 0);
    CHECK_EQ(spent_take_ns(&source.spent_until_ns, rate_source_pace(&source), now_ns, 10, 30),
             30 * NS_PER_MS);
    CHECK_EQ(draw_all(now_ns), 70);
}

TEST(reservations_fall_due_one_after_another_and_can_be_given_back)
{
    start_drained(1000, (struct burst){0});
    struct pace pace = rate_source_pace(&source);
    CHECK_EQ(spent_reserve(&source.spent_until_ns, pace, START_NS, NS_PER_S), START_NS + NS_PER_S);
    CHECK_EQ(spent_reserve(&source.spent_until_ns, pace, START_NS, NS_PER_S),
             START_NS + 2 * NS_PER_S);
    CHECK_EQ(rate_source_slack_ns(&source, pace, START_NS), -2 * NS_PER_S);
    spent_restore(&source.spent_until_ns, NS_PER_S);
    CHECK_EQ(draw_all(START_NS + NS_PER_S + 5 * NS_PER_MS), 5);
}

TEST(giving_back_never_lifts_a_source_over_its_burst)
{
    start_drained(1000, (struct burst){.bytes = 100});
    spent_restore(&source.spent_until_ns, 60 * NS_PER_S);
    CHECK_EQ(draw_all(START_NS), 100);
}

TEST(changing_pausing_or_resuming_buys_no_fresh_burst)
{
    start_drained(1000, (struct burst){0});
    rate_source_set_burst(&source, (struct burst){.bytes = 100000});
    rate_source_set_rate(&source, 2000, START_NS);
    rate_source_set_paused(&source, true, START_NS);
    CHECK_EQ(rate_source_pace(&source).rate, RATE_PAUSED);
    rate_source_set_paused(&source, false, START_NS);
    CHECK_EQ(draw_all(START_NS), 0);
    CHECK_EQ(draw_all(START_NS + NS_PER_S), 2000);
}

TEST(any_bits_in_a_shared_source_give_a_usable_pace_and_no_overflow)
{
    static const uint64_t edges[] = {0, 1, INT64_MAX, (uint64_t)INT64_MAX + 1, UINT64_MAX - 1};
    struct prng prng = prng_seeded(3);
    for (int i = 0; i < 20000; i++) {
        uint64_t words[4];
        for (size_t word = 0; word < COUNT_OF(words); word++)
            words[word] = prng_below(&prng, 2) ? edges[prng_below(&prng, COUNT_OF(edges))]
                                               : prng_next(&prng) >> prng_below(&prng, 64);
        rate_source_init(&source, words[0], (struct burst){words[1], words[2]});
        source.spent_until_ns = (int64_t)words[3];
        struct pace pace = rate_source_pace(&source);
        if (pace.rate == RATE_UNLIMITED || pace.rate == RATE_PAUSED)
            continue;
        CHECK_LE(pace.rate, RATE_MAX);
        CHECK_GT(pace.depth_ns, 0);
        CHECK_LE(spent_take_ns(&source.spent_until_ns, pace, START_NS, 1, UINT64_MAX),
                 pace.depth_ns);
        spent_restore(&source.spent_until_ns, AGES_NS);
        CHECK_GE(spent_reserve(&source.spent_until_ns, pace, START_NS, AGES_NS), START_NS);
    }
}
