#include "test/fleet/unit/fleet_world.h"

#define RATE UINT64_C(10000000)

// The first `busy` of `count` hosts send all that they can. Their steps are out of phase.
static void start(int count, int busy)
{
    world_begin();
    for (int i = 0; i < count; i++) {
        join_at(i, RATE, RATE);
        offer(i, UP, i < busy ? GREEDY : 0, 0);
        run_ms(count > 5 ? 10 : 70);
    }
    run_ms(3000);
}

static void check_full_within_3_s(void)
{
    run_ms(3000);
    CHECK_NEAR(measure(UP, 1000), RATE, 3);
}

static void check_never_over(uint64_t most)
{
    CHECK_LE(world.peak_shares[UP], most);
    CHECK_LE(world.peak_shares[DOWN], most);
}

static void cut_off_all(bool is_cut_off)
{
    for (int i = 0; i < WORLD_HOSTS; i++)
        world.hosts[i].is_cut_off = is_cut_off;
}

static uint64_t set_rate(uint64_t up, uint64_t down)
{
    char buffer[512];
    struct text why = text_in(buffer, sizeof buffer);
    uint64_t hosts = 0;
    set_server_clock();
    CHECK(group_set_rate(&world.connection, "test", (uint64_t[]){up, down}, &hosts, &why));
    return hosts;
}

TEST(busy_hosts_share_equally_and_idle_ones_keep_a_floor)
{
    start(5, 2);
    CHECK_NEAR(measure(UP, 1000), RATE, 1.5);
    CHECK_EQ(share_of(0, UP), share_of(1, UP));
    for (int i = 2; i < 5; i++)
        CHECK_EQ(share_of(i, UP), RATE / 100 / 5);
    check_never_over(RATE);
}

TEST(each_direction_is_shared_on_its_own)
{
    start(3, 1);
    offer(2, DOWN, GREEDY, 0);
    run_ms(3000);
    CHECK_NEAR(share_of(0, UP), RATE, 2);
    CHECK_NEAR(share_of(2, DOWN), RATE, 2);
    CHECK_LT(share_of(0, DOWN), RATE / 100);
}

TEST(an_idle_group_splits_the_rate_equally)
{
    start(4, 0);
    for (int i = 0; i < 4; i++)
        CHECK_NEAR(share_of(i, UP), RATE / 4, 1);
}

TEST(a_modest_host_gets_what_it_uses_and_the_busy_ones_the_rest)
{
    start(4, 4);
    static const int lumps_ms[] = {10, 50, 100, 130, 200};
    for (size_t i = 0; i < COUNT_OF(lumps_ms); i++) {
        check_case("lumps of %d ms", lumps_ms[i]);
        offer(0, UP, 0.05 * RATE, lumps_ms[i]);
        offer(1, UP, 0.2 * RATE, lumps_ms[i]);
        run_ms(3000);
        CHECK_NEAR(measure(UP, 10000), RATE, 3);
        CHECK_NEAR(world.hosts[0].traffic[UP].passed / 10, 0.05 * RATE, 3);
        CHECK_NEAR(world.hosts[1].traffic[UP].passed / 10, 0.2 * RATE, 3);
        CHECK_NEAR(world.hosts[2].traffic[UP].passed, world.hosts[3].traffic[UP].passed, 2);
    }
    check_never_over(RATE);
}

TEST(a_modest_host_that_turns_busy_has_its_fair_share_within_3_s)
{
    start(3, 3);
    offer(0, UP, 0.03 * RATE, 50);
    run_ms(5000);
    offer(0, UP, GREEDY, 0);
    run_ms(3000);
    CHECK_NEAR(share_of(0, UP), RATE / 3, 1);
}

TEST(hosts_step_on_the_beats_of_the_servers_clock)
{
    start(5, 5);
    for (int i = 0; i < 5; i++)
        CHECK_EQ((world.hosts[i].agent.step_due_ns + world.server_offset_ns) % (50 * NS_PER_MS), 0);
}

TEST(a_paused_host_claims_nothing)
{
    start(2, 2);
    rate_source_set_paused(&world.hosts[1].sources[UP], true, world.now_ns);
    check_full_within_3_s();
    rate_source_set_paused(&world.hosts[1].sources[UP], false, world.now_ns);
    check_full_within_3_s();
    CHECK_NEAR(share_of(1, UP), RATE / 2, 1);
}

TEST(after_any_join_leave_or_change_the_total_is_right_in_3_s_and_never_over)
{
    struct prng prng = prng_seeded(1);
    start(3, 1);
    for (int round = 0; round < 50; round++) {
        int index = (int)prng_between(&prng, 1, 7);
        uint64_t event = prng_below(&prng, 5);
        check_case("round %d, host %d, event %d", round, index, (int)event);
        run_ms((int)prng_below(&prng, 400));
        if (!world.hosts[index].is_up)
            join_at(index, RATE, RATE);
        if (event == 0)
            leave(index);
        else if (event == 1)
            world.hosts[index].is_up = false;
        else if (event == 2)
            offer(index, UP, (double)prng_below(&prng, RATE / 8), 20);
        else
            offer(index, UP, event == 3 ? GREEDY : 0, 0);
        check_full_within_3_s();
    }
    check_never_over(RATE);
}

TEST(hosts_that_join_all_at_once_stay_within_the_rate)
{
    start(1, 1);
    for (int i = 1; i < WORLD_HOSTS; i++) {
        join_at(i, RATE, RATE);
        offer(i, UP, GREEDY, 0);
    }
    check_full_within_3_s();
    CHECK_NEAR(share_of(WORLD_HOSTS - 1, UP), RATE / WORLD_HOSTS, 1);
    check_never_over(RATE);
}

TEST(no_share_is_raised_until_the_lowering_is_confirmed)
{
    start(2, 1);
    world.hosts[0].loses_answers = true;
    offer(1, UP, GREEDY, 0);
    run_ms(1500);
    CHECK_NEAR(share_of(0, UP), RATE, 2);
    CHECK_LT(share_of(1, UP), RATE / 100);
    run_ms(3000);
    CHECK_NEAR(share_of(1, UP), RATE / 2, 1);
    CHECK_LE(world.peak_shares[UP], RATE);
}

TEST(a_claim_that_was_held_up_cannot_undo_a_later_one)
{
    start(2, 1);
    char buffer[512];
    struct text why = text_in(buffer, sizeof buffer);
    struct claim stale = {.sequence = world.hosts[0].agent.sequence - 1, .share = {1, 1}};
    struct grant grant;
    CHECK(!send_claim(&world.hosts[0], &stale, &grant, NULL, &why));
    CHECK_CONTAINS(buffer, "a later report");
    CHECK(!world.connection.refused);
}

TEST(without_redis_all_go_to_an_equal_share_and_never_exceed_the_rate)
{
    start(5, 1);
    cut_off_all(true);
    run_ms(1500);
    CHECK_NEAR(share_of(0, UP), RATE, 2);
    run_ms(2600);
    for (int i = 0; i < 5; i++)
        CHECK_EQ(share_of(i, UP), RATE / 5);
    cut_off_all(false);
    run_ms(1000);
    check_full_within_3_s();
    check_never_over(RATE);
}

TEST(an_outage_of_any_length_never_lifts_the_total_over_the_rate)
{
    start(5, 1);
    for (int outage_ms = 200; outage_ms < 5000; outage_ms += 310) {
        check_case("%d ms", outage_ms);
        cut_off_all(true);
        run_ms(outage_ms);
        cut_off_all(false);
        run_ms(4000);
        check_never_over(RATE);
    }
}

TEST(an_empty_redis_grants_nothing_that_may_still_be_leased)
{
    start(3, 1);
    offer(1, UP, GREEDY, 0);
    world.hosts[0].is_cut_off = true;
    redis_do("FLUSHALL");
    redis_do("SCRIPT FLUSH");
    run_ms(1500);
    CHECK_NEAR(share_of(0, UP), RATE, 2);
    world.hosts[0].is_cut_off = false;
    check_full_within_3_s();
    CHECK_EQ(share_of(0, UP), share_of(1, UP));
    check_never_over(RATE);
}

TEST(losing_one_of_the_two_keys_is_as_safe_as_losing_both)
{
    start(3, 1);
    static const char *const commands[] = {"DEL bwthrottle:v1:{test}:hosts",
                                           "DEL bwthrottle:v1:{test}:group"};
    for (int i = 0; i < 2; i++) {
        offer(i, UP, 0, 0);
        offer(i + 1, UP, GREEDY, 0);
        redis_do(commands[i]);
        check_full_within_3_s();
    }
    check_never_over(RATE);
}

TEST(a_host_does_not_take_a_half_filled_redis_for_a_smaller_group)
{
    start(5, 5);
    cut_off_all(true);
    redis_do("FLUSHALL");
    world.hosts[0].is_cut_off = false;
    run_ms(1000);
    cut_off_all(true);
    run_ms(5000);
    CHECK_EQ(share_of(0, UP), RATE / 5);
    check_never_over(RATE);
}

TEST(a_step_of_the_servers_clock_ends_no_lease)
{
    start(3, 1);
    for (int i = 0; i < 2; i++) {
        world.server_offset_ns += (i == 0 ? 7200 : -9000) * NS_PER_S;
        run_ms(400);
        check_full_within_3_s();
    }
    check_never_over(RATE);
}

TEST(each_host_that_is_cut_off_adds_at_most_an_equal_share)
{
    start(5, 5);
    for (int lost = 1; lost <= 4; lost++) {
        world.hosts[lost].is_cut_off = true;
        run_ms(5000);
        CHECK_EQ(share_of(lost, UP), RATE / 5);
        CHECK_NEAR(shares_in_force(UP), RATE + RATE / 5 * (uint64_t)lost, 1);
        check_never_over(RATE + RATE / 5 * (uint64_t)lost);
    }
    cut_off_all(false);
    check_full_within_3_s();
    CHECK_LE(shares_in_force(UP), RATE);
    check_never_over(RATE + RATE / 5 * 4);
}

TEST(the_members_lower_the_share_of_a_host_whose_agent_was_killed)
{
    start(4, 1);
    world.hosts[0].has_agent = false;
    offer(1, UP, GREEDY, 0);
    run_ms(3000);
    CHECK_EQ(share_of(0, UP), RATE / 4);
    CHECK_NEAR(share_of(1, UP), RATE, 2);
    check_never_over(RATE + RATE / 4);
}

TEST(a_host_that_was_idle_when_its_agent_was_killed_gets_an_equal_share)
{
    start(4, 1);
    world.hosts[1].has_agent = false;
    offer(1, UP, GREEDY, 0);
    run_ms(5000);
    CHECK_EQ(share_of(1, UP), RATE / 4);
    check_never_over(RATE + RATE / 4);
}

TEST(an_agent_that_was_frozen_does_not_claim_its_old_share)
{
    start(4, 1);
    world.hosts[0].has_agent = false;
    offer(1, UP, GREEDY, 0);
    run_ms(5000);
    world.hosts[0].has_agent = true;
    check_full_within_3_s();
    check_never_over(RATE + RATE / 4);
}

TEST(a_restarted_agent_keeps_its_hosts_share)
{
    start(3, 3);
    struct sim_platform *host = &world.hosts[0];
    uint64_t share[] = {share_of(0, UP), share_of(0, DOWN)};
    agent_init(&host->agent, host->sources, &host->lease, (uint64_t[]){RATE, RATE}, world.now_ns);
    agent_inherit(&host->agent, share, 3);
    host->wake_ns = 0;
    CHECK_NEAR(measure(UP, 2000), RATE, 2);
    CHECK_NEAR(host->traffic[UP].passed / 2, RATE / 3, 2);
    check_never_over(RATE);
}

TEST(a_host_that_never_reached_redis_takes_a_hundredth)
{
    struct rate_source sources[DIRECTIONS] = {0};
    struct lease lease = {0};
    struct agent agent;
    agent_init(&agent, sources, &lease, (uint64_t[]){RATE, 7}, NS_PER_S);
    agent_tick(&agent, 3600 * NS_PER_S);
    CHECK_EQ(sources[UP].rate, RATE / 100);
    CHECK_EQ(sources[DOWN].rate, 1);
}

TEST(a_joiner_with_another_rate_takes_the_groups)
{
    start(2, 2);
    struct sim_platform *host = join_at(2, 5 * RATE, 5 * RATE);
    CHECK_EQ(host->agent.directions[UP].rate, RATE);
    check_full_within_3_s();
    check_never_over(RATE);
}

TEST(once_all_hosts_are_gone_the_next_joiner_sets_the_rate)
{
    start(2, 2);
    world.hosts[0].is_up = world.hosts[1].is_up = false;
    run_ms(2500);
    CHECK_EQ(set_rate(1000, 1000), 0);
    join_at(2, RATE / 2, RATE / 2);
    run_ms(3000);
    CHECK_NEAR(share_of(2, UP), RATE / 2, 1);
}

TEST(a_live_change_of_the_rate_outlasts_an_empty_redis_and_a_joiner)
{
    start(3, 3);
    CHECK_EQ(set_rate(RATE / 4, RATE_UNLIMITED), 3);
    run_ms(1000);
    CHECK_NEAR(measure(UP, 1000), RATE / 4, 3);
    CHECK_EQ(share_of(0, DOWN), RATE_UNLIMITED);
    redis_do("FLUSHALL");
    join_at(3, RATE, RATE);
    run_ms(3000);
    CHECK_NEAR(measure(UP, 1000), RATE / 4, 3);
    CHECK_EQ(set_rate(RATE, RATE), 4);
    check_full_within_3_s();
    CHECK_NEAR(shares_in_force(DOWN), RATE, 1);
}

TEST(the_lowest_and_the_highest_rate_are_shared_too)
{
    world_begin();
    for (int i = 0; i < 3; i++)
        join_at(i, 2, RATE_MAX);
    offer(0, DOWN, GREEDY, 0);
    run_ms(4000);
    CHECK_EQ(share_of(0, UP), 1);
    CHECK_NEAR(share_of(0, DOWN), RATE_MAX, 2);
    CHECK_LE(world.peak_shares[DOWN], RATE_MAX);
}

TEST(the_host_list_names_every_host_and_marks_the_lost_until_they_are_forgotten)
{
    static struct host_list host_list;
    char buffer[512];
    struct text why = text_in(buffer, sizeof buffer);
    struct grant grant;
    start(3, 1);
    strcpy(world.hosts[0].identity.host, "\"a\r\nFLUSHALL\xff");
    world.hosts[2].is_up = false;
    run_ms(3000);
    struct claim claim = agent_claim(&world.hosts[1].agent, world.now_ns);
    CHECK(send_claim(&world.hosts[1], &claim, &grant, &host_list, &why));
    CHECK_EQ(host_list.count, 3);
    CHECK_STR(host_list.hosts[0].name, "\"a\r\nFLUSHALL\xff");
    CHECK_EQ(host_list.hosts[0].share[UP], share_of(0, UP));
    CHECK_EQ(host_list.hosts[0].demand[UP], DEMAND_ALL);
    CHECK(!host_list.hosts[1].is_lost && host_list.hosts[2].is_lost);

    for (int second = 0; second < 3600; second++) {
        world.now_ns += NS_PER_S;
        run_agent(&world.hosts[1]);
        if (second == 3500)
            CHECK_EQ(world.hosts[1].agent.hosts, 3);
    }
    CHECK_EQ(world.hosts[1].agent.hosts, 1);
}

TEST(a_host_past_the_most_is_refused)
{
    char buffer[512];
    struct text why = text_in(buffer, sizeof buffer);
    struct sim_platform host = {.identity = {.group = "test", .host = "one of many"}};
    struct claim claim = {.sequence = 1, .rate = {RATE, RATE}};
    struct grant grant;
    world_begin();
    for (int i = 0; i <= FLEET_HOSTS_MAX; i++) {
        snprintf(host.identity.id, sizeof host.identity.id, "%d", i);
        CHECK_EQ(send_claim(&host, &claim, &grant, NULL, &why), i < FLEET_HOSTS_MAX);
    }
    CHECK_CONTAINS(buffer, "1000 hosts");
}
