// Timetables in the middle of a transfer.
#include "core/policy/calendar.h"
#include "test/core/unit/throttle_fixture.h"

#define PEER "192.0.2.1:443"
#define BERLIN "TZ=CET-1CEST,M3.5.0,M10.5.0/3"
#define SUNDAY_S INT64_C(1704585600)     // 2024-01-07 00:00 UTC
#define SPRING_GAP_S INT64_C(1711846800) // 02:00 becomes 03:00 in Berlin
#define AUTUMN_LAP_S INT64_C(1729990800) // 03:00 becomes 02:00

static void set_wall_clock(int64_t utc_s)
{
    wall_clock_ns = utc_s * NS_PER_S;
}

TEST(a_paused_socket_wakes_within_a_tenth_of_a_second_of_midnight)
{
    set_wall_clock(SUNDAY_S + DAY_S - 5);
    struct throttle *throttle =
        private_throttle(SETTINGS("TZ=UTC0", "SCHEDULE=Sun-12:00,pause Mon-00:00,100kB"));
    struct test_socket *socket = open_socket(throttle, UP, PEER);
    run_ms(5000);
    CHECK_EQ(socket->moved, 0);
    run_ms(100);
    CHECK_GT(socket->moved, 0);
    CHECK_RATE(measure(), 100000);
}

TEST(an_unlimited_socket_is_limited_from_the_very_second)
{
    set_wall_clock(SUNDAY_S + 7 * HOUR_S - 1);
    struct throttle *throttle =
        private_throttle(SETTINGS(BERLIN, "SCHEDULE=08:00,1MB:100kB 23:00,off"));
    struct test_socket *socket = open_socket(throttle, DOWN, PEER);
    run_ms(1000);
    CHECK_EQ(socket->moved, FULL_SPEED);
    run_ms(1000);
    CHECK_GE(socket->moved - FULL_SPEED, 100000);
    CHECK_LE(socket->moved - FULL_SPEED, 106000);
}

TEST(an_entry_in_the_hour_that_spring_skips_starts_when_the_clocks_change)
{
    set_wall_clock(SPRING_GAP_S - 11);
    open_socket(private_throttle(SETTINGS(BERLIN, "SCHEDULE=01:00,100kB 02:30,200kB")), UP, PEER);
    CHECK_RATE(measure(), 100000);
    CHECK_RATE(measure(), 200000);
}

TEST(the_hour_that_autumn_repeats_follows_the_wall_clock_both_times)
{
    set_wall_clock(AUTUMN_LAP_S - 11);
    open_socket(private_throttle(SETTINGS(BERLIN, "SCHEDULE=01:00,100kB 02:30,200kB")), UP, PEER);
    CHECK_RATE(measure(), 200000);
    CHECK_RATE(measure(), 100000);
    set_wall_clock(AUTUMN_LAP_S + HOUR_S / 2);
    CHECK_RATE(measure(), 200000);
}

TEST(a_step_of_the_clock_either_way_or_a_suspend_lands_in_the_right_entry)
{
    set_wall_clock(SUNDAY_S + 9 * HOUR_S);
    open_socket(private_throttle(SETTINGS("TZ=", "SCHEDULE=08:00,100kB 12:00,300kB 18:00,pause")),
                UP, PEER);
    CHECK_RATE(measure(), 100000);
    set_wall_clock(SUNDAY_S - HOUR_S);
    CHECK_RATE(measure(), 0);
    set_wall_clock(SUNDAY_S + 400 * DAY_S + 13 * HOUR_S);
    CHECK_RATE(measure(), 300000);
}

TEST(a_limit_set_by_hand_holds_until_the_next_entry_even_as_members_join)
{
    set_wall_clock(SUNDAY_S + 8 * HOUR_S - 22);
    struct settings *settings = SETTINGS("TZ=UTC0", "SCHEDULE=08:00,100kB");
    struct pool_state *pool_state = new_pool_state(settings);
    open_socket(member_of(pool_state, settings), UP, PEER);
    rate_source_set_burst(&pool_state->main[UP], (struct burst){0});
    rate_source_set_rate(&pool_state->main[UP], 40000, clock_ns);
    CHECK_RATE(measure(), 40000);
    open_socket(member_of(pool_state, settings), UP, PEER);
    CHECK_RATE(measure(), 40000);
    CHECK_RATE(measure(), 100000);
}

TEST(members_in_other_time_zones_follow_the_zone_of_the_pool)
{
    set_wall_clock(SUNDAY_S + 7 * HOUR_S);
    struct pool_state *pool_state =
        new_pool_state(SETTINGS(BERLIN, "SCHEDULE=00:00,1MB 08:00,100kB"));
    open_socket(member_of(pool_state, SETTINGS("TZ=UTC0", "SCHEDULE=00:00,1MB 08:00,100kB")), UP,
                PEER);
    CHECK_RATE(measure(), 100000);
}

TEST(a_lease_outranks_the_timetable_and_ends_at_its_fallback)
{
    set_wall_clock(SUNDAY_S + 8 * HOUR_S - 1);
    struct settings *settings = SETTINGS("TZ=UTC0", "SCHEDULE=00:00,300kB 08:00,100kB");
    struct pool_state *pool_state = new_pool_state(settings);
    open_socket(member_of(pool_state, settings), UP, PEER);
    lease_renew(&pool_state->lease, clock_ns + 11 * NS_PER_S, (uint64_t[]){100000, 100000});
    CHECK_RATE(measure(), 300000);
    CHECK_RATE(measure(), 100000);
}

TEST(no_contents_of_a_pool_can_crash_or_hang_a_member)
{
    struct prng prng = prng_seeded(1);
    struct settings *settings =
        SETTINGS("TZ=UTC0", "SCHEDULE=08:00,1M", "RULES=lan=1M", "QUOTA=1G", "QUOTA_RATE=1k");
    struct pool_state *pool_state = new_pool_state(settings);
    struct throttle *member = member_of(pool_state, settings);
    for (int round = 0; round < 2000; round++) {
        for (size_t i = 0; i < offsetof(struct pool_state, rules[1]); i++)
            ((unsigned char *)pool_state)[i] = prng_below(&prng, 2) ? prng_next(&prng) : 0;
        lease_clear(&pool_state->lease);
        set_wall_clock(SUNDAY_S + round);
        open_socket(member, UP, round % 2 ? PEER : "10.0.0.1:1");
        run_ms(3);
        close_last_socket();
        CHECK_EQ(pool_state->main[UP].rate, 1 << 20);
    }
}
