#include "test/core/unit/captured_log.h"
#include "test/core/unit/retry_fixture.h"

#define SERVER ipv4(1, 443)

static const struct endpoint server_v6 = {{0xfd, [15] = 1}, 443, TRANSPORT_TCP};

static struct attempt begin(struct endpoint peer)
{
    struct attempt attempt;
    CHECK_EQ(retry_begin(&retries, &attempt, &peer), 0);
    return attempt;
}

TEST(twenty_tokens_let_five_of_two_hundred_attempts_out)
{
    start(20);
    CHECK_EQ(count_sent(SERVER, ECONNREFUSED, 200), 5);
    struct retry_counts counts = retries_counts(&retries);
    CHECK_EQ(counts.attempts, 200);
    CHECK_EQ(counts.retries, 4);
    CHECK_EQ(counts.refusals, 195);
}

TEST(a_first_attempt_is_free_and_a_successful_retry_gets_its_cost_back)
{
    start(500);
    dial(SERVER, ECONNREFUSED);
    CHECK_EQ(balance(SERVER), 500);
    dial(SERVER, ECONNREFUSED);
    CHECK_EQ(balance(SERVER), 495);
    dial(SERVER, 0);
    CHECK_EQ(balance(SERVER), 495);
}

TEST(every_success_is_rewarded_but_only_a_first_attempt_regenerates)
{
    start(100);
    settings.retry.success_reward_billionths = 2 * FIXED_ONE;
    count_sent(SERVER, ECONNREFUSED, 5);
    dial(SERVER, 0);
    CHECK_EQ(balance(SERVER), 82);
    dial(SERVER, 0);
    CHECK_EQ(balance(SERVER), 85);
}

TEST(the_last_real_error_sets_the_cost_and_the_refusal)
{
    start(20);
    dial(SERVER, ETIMEDOUT);
    dial(SERVER, EHOSTUNREACH);
    CHECK_EQ(balance(SERVER), 10);
    dial(SERVER, ETIMEDOUT);
    CHECK_EQ(balance(SERVER), 5);
    CHECK_EQ(dial(SERVER, 0), ETIMEDOUT);
}

TEST(refusals_do_not_extend_the_window)
{
    start(0);
    dial(SERVER, ECONNREFUSED);
    for (int i = 0; i < 4999; i++) {
        clock_ns += MS;
        CHECK_EQ(dial(SERVER, 0), ECONNREFUSED);
    }
    clock_ns += MS;
    CHECK_EQ(count_sent(SERVER, ECONNREFUSED, 10), 1);
}

TEST(the_refill_pays_for_retries_within_the_window)
{
    start(5);
    settings.retry.refill_billionths = 2500000000;
    CHECK_EQ(count_sent(SERVER, ECONNREFUSED, 10), 2);
    clock_ns += 1999 * MS;
    CHECK_EQ(dial(SERVER, 0), ECONNREFUSED);
    clock_ns += MS;
    CHECK_EQ(count_sent(SERVER, ECONNREFUSED, 10), 1);
}

TEST(a_cost_of_zero_is_an_unlimited_budget)
{
    start(0);
    settings.retry.cost = 0;
    CHECK_EQ(count_sent(SERVER, ECONNREFUSED, 200), 200);
}

TEST(each_address_and_port_has_its_own_budget)
{
    start(20);
    count_sent(SERVER, ECONNREFUSED, 10);
    CHECK_EQ(count_sent(ipv4(1, 444), ECONNREFUSED, 10), 5);
    CHECK_EQ(count_sent(ipv4(2, 443), ECONNREFUSED, 10), 5);
}

TEST(a_local_error_costs_nothing_and_blames_nobody)
{
    start(20);
    CHECK_EQ(count_sent(SERVER, EADDRNOTAVAIL, 10), 10);
    CHECK_EQ(balance(SERVER), -1);
    dial(SERVER, ECONNREFUSED);
    CHECK_EQ(count_sent(SERVER, EADDRNOTAVAIL, 10), 10);
    CHECK_EQ(balance(SERVER), 20);
}

TEST(an_excepted_destination_is_never_refused)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    start(0);
    CHECK(policy_parse(&settings.policy, &(struct policy_text){.except = ":443"}, &why));
    CHECK_EQ(count_sent(SERVER, ECONNREFUSED, 10), 10);
    CHECK_EQ(count_sent(ipv4(1, 80), ECONNREFUSED, 10), 1);
}

TEST(an_outage_logs_one_line_when_the_budget_runs_out_and_one_when_it_recovers)
{
    start(10);
    capture_log(LEVEL_WARN);
    for (int window = 0; window < 3; window++, clock_ns += 5000 * MS)
        count_sent(SERVER, ECONNREFUSED, 50);
    count_sent(SERVER, 0, 50);
    CHECK_STR(captured_log,
              "bwthrottle: the retry budget for 10.0.0.1:443 ran out (connection refused); "
              "retries now fail without being sent\n"
              "bwthrottle: the retry budget for 10.0.0.1:443 recovered: a connect "
              "succeeded\n");
    CHECK_EQ(captured_lines, 2);
}

TEST(an_abandoned_attempt_is_a_timeout)
{
    start(20);
    for (int i = 0; i < 3; i++) {
        struct attempt attempt = begin(SERVER);
        retry_abandon(&retries, &attempt);
    }
    CHECK_EQ(dial(SERVER, 0), ETIMEDOUT);
}

TEST(the_loser_of_a_race_is_no_failure_whether_it_is_closed_after_the_win_or_before)
{
    start(10);
    for (int i = 0; i < 20; i++) {
        struct attempt loser = begin(server_v6);
        CHECK(!loser.is_retry);
        clock_ns += 250 * MS;
        if (i % 2)
            retry_abandon(&retries, &loser);
        dial(SERVER, 0);
        if (i % 2 == 0)
            retry_abandon(&retries, &loser);
    }
}

TEST(a_retry_that_loses_a_race_gets_its_cost_back_once)
{
    start(30);
    count_sent(server_v6, ETIMEDOUT, 2);
    struct attempt loser = begin(server_v6);
    retry_abandon(&retries, &loser);
    CHECK_EQ(balance(server_v6), 10);
    count_sent(SERVER, 0, 3);
    CHECK_EQ(balance(server_v6), 20);
}

TEST(an_unrelated_or_late_success_makes_no_race)
{
    const struct {
        struct endpoint winner;
        int64_t delay_ns;
    } cases[] = {
        {ipv4(1, 443 + RACE_LANES), MS},
        {{{0xfd, [15] = 2}, 443, TRANSPORT_TCP}, MS},
        {SERVER, EYEBALLS_RACE_NS + MS},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        check_case("%zu", i);
        start(0);
        dial(SERVER, 0);
        clock_ns += MS;
        struct attempt loser = begin(server_v6);
        clock_ns += cases[i / 2].delay_ns;
        if (i % 2)
            retry_abandon(&retries, &loser);
        dial(cases[i / 2].winner, 0);
        if (i % 2 == 0)
            retry_abandon(&retries, &loser);
        CHECK_EQ(dial(server_v6, 0), ETIMEDOUT);
    }
}

TEST(successes_take_no_lock_until_some_destination_has_failed)
{
    start(20);
    for (uint32_t host = 0; host < 10000; host++)
        CHECK_EQ(count_sent(ipv4(host, 443), 0, 2), 2);
    CHECK_EQ(locks_taken, 0);
}

TEST(a_full_table_finds_every_entry)
{
    start(20);
    for (uint32_t host = 0; host < DESTINATIONS_MAX; host++)
        count_sent(ipv4(host, 443), ECONNREFUSED, 2);
    for (uint32_t host = 0; host < DESTINATIONS_MAX; host++)
        CHECK_EQ(balance(ipv4(host, 443)), 15);
}

TEST(eviction_takes_full_quiet_budgets_first_and_spent_ones_last)
{
    start(20);
    count_sent(SERVER, ECONNREFUSED, 10);
    dial(ipv4(2, 443), ECONNREFUSED);
    for (uint32_t host = 0; host < 100000; host++) {
        dial(ipv4(host, 80), ECONNREFUSED);
        dial(ipv4(host, 80), 0);
    }
    CHECK_EQ(balance(ipv4(0, 80)), -1);
    CHECK_EQ(balance(ipv4(2, 443)), 20);

    for (uint32_t host = 0; host < 100000; host++)
        dial(ipv4(host, 81), ECONNREFUSED);
    CHECK_EQ(balance(ipv4(2, 443)), -1);
    CHECK_EQ(dial(SERVER, 0), ECONNREFUSED);
}

TEST(a_table_of_spent_budgets_stays_bounded_and_keeps_the_newest)
{
    start(5);
    for (uint32_t host = 0; host < 70000; host++)
        CHECK_EQ(count_sent(ipv4(host, 443), ECONNREFUSED, 3), 2);
    CHECK_LE(HASH_COUNT(retries.destinations.table), DESTINATIONS_MAX);
    CHECK_EQ(balance(ipv4(0, 443)), -1);
    CHECK_EQ(balance(ipv4(60000, 443)), 0);
}

TEST(a_child_keeps_the_budgets_unless_the_table_was_torn)
{
    start(20);
    count_sent(SERVER, ECONNREFUSED, 10);
    retries_forked(&retries, false);
    CHECK_EQ(retries_counts(&retries).attempts, 0);
    CHECK_EQ(count_sent(SERVER, ECONNREFUSED, 10), 0);
    retries_forked(&retries, true);
    CHECK_EQ(count_sent(SERVER, ECONNREFUSED, 10), 5);
}
