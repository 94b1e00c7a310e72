// `auto` as a pool's limit: its settings, its stored state, and the samples that feed it.
#include "core/auto/gauge.h"
#include "core/auto/governor.h"
#include "core/membership/pool_ref.h"
#include "core/policy/calendar.h"
#include "core/throttle/main_rate.h"
#include "test/core/unit/throttle_fixture.h"

#define PEER "192.0.2.1:443"
#define START_RATE 65536
#define TRIP_US 40000

static struct auto_pair *pair_of(struct throttle *throttle)
{
    return &throttle->pools[0].pool_state->auto_pair;
}

static struct auto_rate *state_of(struct throttle *throttle)
{
    return &pair_of(throttle)->way[UP];
}

static struct rate_source *source_of(struct throttle *throttle)
{
    return &throttle->pools[0].pool_state->main[UP];
}

// The open sockets send for that long, over a path with this round trip, or 0 for no TCP.
static void send_for(struct throttle *throttle, int64_t duration_ms, uint32_t round_trip_us)
{
    struct path_sample sample = {
        .key = PATH_KEY(0, round_trip_us < 1000), .round_trip_us = round_trip_us, .bytes = 9000};
    for (int64_t ms = 0; ms < duration_ms; ms += 50) {
        run_ms(50);
        if (round_trip_us != 0)
            paths_add(&state_of(throttle)->paths, &sample);
        auto_rate_step(pair_of(throttle), source_of(throttle), UP, read_clock_ns);
    }
}

static const char *refusal_of(enum setting_id id, const char *typed)
{
    static struct settings settings;
    static char reason[LOG_LINE_MAX];
    struct text why = text_in(reason, sizeof reason);
    struct raw_settings raw = {.flag = {[SETTING_AUTO_MAX] = "1M"}};
    raw.flag[id] = typed;
    CHECK(!settings_parse(&settings, &raw, NULL, &why));
    return reason;
}

TEST(auto_is_a_value_of_the_main_limit_in_either_direction)
{
    CHECK_EQ(SETTINGS("RATE= Auto ")->rate[DOWN], RATE_AUTO);
    CHECK_EQ(SETTINGS("RATE=auto:1k")->rate[UP], RATE_AUTO);
    CHECK_EQ(SETTINGS("RATE=auto", "DOWN=1k")->rate[DOWN], 1024);
    CHECK_EQ(SETTINGS("UP=auto")->rate[DOWN], RATE_UNLIMITED);
}

TEST(auto_is_refused_elsewhere_and_so_are_bounds_that_cannot_hold)
{
    CHECK_CONTAINS(refusal_of(SETTING_PER_CONN, "auto"), "only the main limit can be auto");
    CHECK_CONTAINS(refusal_of(SETTING_RULES, "lan=auto"), "only the main limit can be auto");
    CHECK_CONTAINS(refusal_of(SETTING_AUTO_MAX, "auto"), "only the main limit can be auto");
    CHECK_CONTAINS(refusal_of(SETTING_AUTO_MIN, "0"), "needs some traffic");
    CHECK_CONTAINS(refusal_of(SETTING_AUTO_MIN, "2M"), "2 MiB/s, which is above the 1 MiB/s");
    CHECK_CONTAINS(refusal_of(SETTING_AUTO_DELAY, "15"), "from 1ms to 1s");
}

TEST(a_maximum_below_the_default_minimum_holds)
{
    struct throttle *throttle = private_throttle(SETTINGS("RATE=auto", "AUTO_MAX=4000"));
    CHECK_EQ(LOAD_RELAXED(&source_of(throttle)->rate), 4000);
    open_socket(throttle, UP, PEER);
    send_for(throttle, 5000, TRIP_US);
    CHECK_RATE(measure(), 4000);
}

static struct throttle *going_on;

static int64_t read_clock_and_be_stopped(void)
{
    int64_t read_ns = clock_ns;
    send_for(going_on, 3000, TRIP_US);
    return read_ns;
}

TEST(a_member_that_was_stopped_in_a_step_takes_nothing_from_the_others)
{
    going_on = private_throttle(SETTINGS("RATE=auto", "AUTO_MAX=1M"));
    open_socket(going_on, UP, PEER);
    send_for(going_on, 8000, TRIP_US);
    run_ms(50);
    auto_rate_step(pair_of(going_on), source_of(going_on), UP, read_clock_and_be_stopped);
    CHECK_EQ(LOAD_RELAXED(&source_of(going_on)->rate), 1048576);
    CHECK_EQ(LOAD_RELAXED(&state_of(going_on)->claimed_ns), clock_ns);
}

TEST(a_pool_without_auto_requires_nothing_of_its_members)
{
    CHECK_EQ(LOAD_RELAXED(&private_throttle(SETTINGS("RATE=1M"))->own_pool_state.required), 0);
    CHECK(
        pool_has(&private_throttle(SETTINGS("SCHEDULE=08:00,auto"))->own_pool_state, FEATURE_AUTO));
}

TEST(a_timetable_turns_it_on_and_off)
{
    wall_clock_ns = (8 * HOUR_S - 12) * NS_PER_S;
    struct throttle *throttle =
        private_throttle(SETTINGS("TZ=UTC0", "SCHEDULE=08:00,auto 08:01,100kB", "AUTO_MAX=900kB"));
    open_socket(throttle, UP, PEER);
    send_for(throttle, 11000, TRIP_US);
    CHECK_EQ(LOAD_RELAXED(&source_of(throttle)->rate), 100000);
    send_for(throttle, 10000, TRIP_US);
    CHECK_RATE(measure(), 900000);
    send_for(throttle, 45000, TRIP_US);
    CHECK_RATE(measure(), 100000);
}

TEST(under_an_outer_limit_it_stays_near_what_gets_through)
{
    struct settings *outer = SETTINGS("RATE=200kB");
    struct throttle *throttle = private_throttle(SETTINGS("RATE=auto"));
    CHECK(throttle_add_shared_pool(throttle, new_pool_state(outer), &outer->policy));
    open_socket(throttle, UP, PEER);
    send_for(throttle, 20000, TRIP_US);
    CHECK_LE(LOAD_RELAXED(&source_of(throttle)->rate), 600000);
    CHECK_RATE(measure(), 200000);
}

TEST(peers_under_a_rule_or_an_exception_are_not_measured)
{
    struct throttle *throttle = private_throttle(SETTINGS("UP=auto", "RULES=:22=1M", "EXCEPT=lan"));
    CHECK_EQ(route_auto_pools(open_socket(throttle, UP, PEER)->route, UP), 1);
    CHECK_EQ(route_auto_pools(open_socket(throttle, DOWN, PEER)->route, DOWN), 0);
    CHECK_EQ(route_auto_pools(open_socket(throttle, UP, "192.0.2.1:22")->route, UP), 0);
    CHECK_EQ(route_auto_pools(open_socket(throttle, UP, "10.0.0.1:443")->route, UP), 0);
}

TEST(without_a_signal_it_holds_its_rate_and_says_so_once)
{
    struct throttle *throttle = private_throttle(SETTINGS("RATE=auto"));
    capture_log(LEVEL_WARN);
    send_for(throttle, 10000, 0);
    CHECK_EQ(captured_lines, 0); // nothing is being held back
    open_socket(throttle, UP, "udp:" PEER);
    send_for(throttle, 20000, 0);
    CHECK_EQ(captured_lines, 1);
    CHECK_CONTAINS(captured_log, "holds uploads at 64 KiB/s");
    CHECK_RATE(measure(), START_RATE);
    CHECK(!auto_rate_status(state_of(throttle), clock_ns).has_delay);
}

TEST(a_queue_that_varies_like_jitter_but_is_often_too_long_for_it_keeps_the_rate_down)
{
    static const uint32_t delays_ms[] = {100, 60, 105, 80, 45, 25, 40, 15, 35, 20,
                                         40,  15, 35,  20, 40, 15, 35, 20, 40, 70};
    struct throttle *throttle = private_throttle(SETTINGS("RATE=auto", "AUTO_MAX=1M"));
    open_socket(throttle, UP, PEER);
    send_for(throttle, 5000, TRIP_US);
    for (size_t i = 0; i < 160; i++) {
        send_for(throttle, 50, TRIP_US + 1000 * delays_ms[i % COUNT_OF(delays_ms)]);
        CHECK(auto_rate_sees_queue(state_of(throttle)) || i == 0);
    }
    CHECK_EQ(LOAD_RELAXED(&source_of(throttle)->rate), AUTO_LEAST_DEFAULT);
}

TEST(what_a_loopback_peer_moved_is_not_taken_for_the_links_capacity)
{
    struct throttle *throttle = private_throttle(SETTINGS("RATE=auto", "AUTO_MAX=20M"));
    open_socket(throttle, UP, PEER);
    send_for(throttle, 5000, 100);
    CHECK_EQ(LOAD_RELAXED(&source_of(throttle)->rate), 20 << 20);
    send_for(throttle, 100, TRIP_US);
    send_for(throttle, 150, TRIP_US + 100000);
    CHECK_LE(LOAD_RELAXED(&source_of(throttle)->rate), 2 * START_RATE);
}

// Two seconds of steps, each with one sample of a loopback peer and `count` of far ones.
static struct verdict judge_beside(struct path_sample near, size_t count, uint32_t far_bytes)
{
    struct paths paths = {0};
    struct path_sample far = {.key = PATH_KEY(0, 0), .round_trip_us = TRIP_US, .bytes = far_bytes};
    struct verdict verdict;
    near.is_loopback = true;
    for (int step = 0; step < 40; step++) {
        paths_add(&paths, &near);
        for (size_t i = 0; i < count; i++)
            paths_add(&paths, &far);
        verdict = paths_judge(&paths, 50);
    }
    return verdict;
}

TEST(far_connections_that_together_keep_up_with_one_on_loopback_may_raise_the_rate)
{
    struct verdict verdict = judge_beside((struct path_sample){.bytes = 80000}, 8, 10000);
    CHECK(verdict.is_pressing);
    CHECK_EQ(verdict.leftover, 0);
}

TEST(what_a_loopback_peer_takes_beyond_its_part_is_not_taken_for_the_link)
{
    struct verdict verdict = judge_beside((struct path_sample){.bytes = 90000}, 1, 10000);
    CHECK(!verdict.is_pressing);
    CHECK_GE(verdict.leftover, 750);
    CHECK_LE(verdict.leftover, 800);
}

TEST(many_nearer_peers_do_not_make_a_far_one_look_like_another_network)
{
    struct paths paths = {0};
    struct path_sample far = {.key = PATH_KEY(0, 0), .round_trip_us = TRIP_US, .bytes = 9000};
    for (uint32_t step = 0; step < 4 * PATHS_MAX; step++) {
        paths_add(&paths, &far);
        CHECK_EQ(paths_judge(&paths, 50).has_moved, step == 0);
        paths_add(&paths, &(struct path_sample){
                              .key = PATH_KEY(1, step), .round_trip_us = 50, .is_loopback = true});
    }
}

TEST(a_loopback_peers_backlog_uses_the_rate_as_it_is_read)
{
    struct verdict verdict = judge_beside((struct path_sample){.backlog_change = 10000}, 1, 10000);
    CHECK(verdict.is_pressing);
    CHECK_EQ(verdict.backlog_change, 0);
    CHECK(!judge_beside((struct path_sample){.backlog_change = 90000}, 1, 10000).is_pressing);
}

// The senders' own windows hold them below the link's capacity, so no long queue is ever seen.
TEST(a_path_that_loses_packets_without_a_queue_is_not_taken_for_a_short_queue)
{
    struct auto_bounds bounds = auto_bounds_in_force((struct auto_bounds){0});
    struct prng prng = prng_seeded(1);
    struct governor governor;
    int64_t total = 0, capacity = 1000000, steps = 1200;
    governor_restart(&governor, &bounds);
    for (int64_t step = 0; step < steps; step++) {
        int64_t delivered = min_i64(governor.rate, capacity);
        int64_t delay_us = 2000 + (int64_t)prng_below(&prng, 1000 + 3000 * delivered / capacity);
        governor_step(&governor, &bounds,
                      &(struct observation){50, delivered, delivered, TRIP_US + delay_us, delay_us,
                                            (int64_t)prng_below(&prng, 3 * capacity) < delivered,
                                            .is_pressing = true});
        total += delivered;
    }
    CHECK_GE(total / steps, capacity * 85 / 100);
}

static struct throttle *stopped_throttle;

static void set_a_fixed_rate(const char *line, size_t length)
{
    (void)line, (void)length;
    struct pool_view *view = &stopped_throttle->pools[0];
    main_rate_set(view->pool_state, UP, 12345, clock_ns);
}

static void let_others_go_on(const char *line, size_t length)
{
    (void)line, (void)length;
    log_setup(LEVEL_OFF, NULL);
    send_for(stopped_throttle, 5000, TRIP_US);
}

// A step's line in the log stands in for the moment at which its process is stopped.
static uint64_t rate_after_a_stopped_step(log_sink *meanwhile)
{
    stopped_throttle = private_throttle(SETTINGS("RATE=auto", "AUTO_MAX=2MB"));
    open_socket(stopped_throttle, UP, PEER);
    send_for(stopped_throttle, 200, TRIP_US);
    log_setup(LEVEL_DEBUG, meanwhile);
    send_for(stopped_throttle, 50, TRIP_US);
    return LOAD_RELAXED(&source_of(stopped_throttle)->rate);
}

TEST(a_member_that_is_stopped_in_a_step_does_not_undo_a_fixed_rate)
{
    CHECK_EQ(rate_after_a_stopped_step(set_a_fixed_rate), 12345);
}

TEST(a_member_that_is_stopped_in_a_step_holds_up_nobody_and_sets_nothing_back)
{
    CHECK_EQ(rate_after_a_stopped_step(let_others_go_on), 2000000);
    send_for(stopped_throttle, 50, TRIP_US);
    CHECK_EQ(LOAD_RELAXED(&source_of(stopped_throttle)->rate), 2000000);
}

TEST(whatever_its_room_holds_the_rate_stays_within_the_bounds)
{
    struct prng prng = prng_seeded(17);
    struct throttle *throttle = private_throttle(SETTINGS("RATE=auto", "AUTO_MAX=1MB"));
    struct auto_pair *state = pair_of(throttle);
    for (int round = 0; round < 20000; round++) {
        for (size_t at = offsetof(struct auto_pair, way[UP].claimed_ns); at < sizeof *state;
             at += 8) {
            uint64_t word = prng_next(&prng) >> prng_below(&prng, 64);
            word = prng_below(&prng, 8) ? word : ~word;
            word = prng_below(&prng, 4) ? word : prng_below(&prng, 4);
            if (prng_below(&prng, 2))
                memcpy((char *)state + at, &word, sizeof word);
        }
        send_for(throttle, 150, (uint32_t)(prng_next(&prng) >> (32 + prng_below(&prng, 32))));
        CHECK_GE(LOAD_RELAXED(&source_of(throttle)->rate), AUTO_LEAST_DEFAULT);
        CHECK_LE(LOAD_RELAXED(&source_of(throttle)->rate), 1000000);
    }
}

TEST(a_descendant_that_cannot_reach_the_pool_keeps_auto_and_its_bounds)
{
    static struct settings settings;
    char buffer[POOL_REF_SIZE];
    struct text text = text_in(buffer, sizeof buffer);
    struct pool_view *view = private_throttle(SETTINGS("RATE=auto:1000", "AUTO_MAX=1MB"))->pools;
    struct pool_ref ref = {.name = "job"};
    pool_ref_update(&ref, view->pool_state);
    pool_ref_spell(&ref, &text);
    CHECK(pool_ref_parse(&ref, buffer));
    CHECK_EQ(ref.rate[UP], START_RATE); // all that an earlier release reads
    CHECK(pool_ref_settings(&ref, &(struct policy_text){0}, NULL, &settings, &text));
    CHECK_EQ(settings.rate[UP], RATE_AUTO);
    CHECK_EQ(settings.rate[DOWN], 1000);
    CHECK_EQ(settings.auto_bounds.most, 1000000);
}

TEST(one_round_trip_that_is_too_short_does_not_look_like_a_queue_afterwards)
{
    struct throttle *throttle = private_throttle(SETTINGS("RATE=auto", "AUTO_MAX=1MB"));
    open_socket(throttle, UP, PEER);
    send_for(throttle, 5000, TRIP_US);
    send_for(throttle, 50, TRIP_US / 2);
    send_for(throttle, 1000, TRIP_US);
    CHECK_EQ(auto_rate_status(state_of(throttle), clock_ns).delay_ns, 0);
    CHECK_RATE(measure(), 1000000);
}

TEST(new_round_trips_are_recovered_from_the_kernels_slow_average)
{
    struct gauge_reading before = {.smoothed_us = 400000, .least_us = 30000, .updates = UINT32_MAX};
    struct gauge_reading now = before;
    CHECK_EQ(gauge_sample(&before, &now, UP).round_trip_us, 0); // nothing new
    for (int updates = 1; updates < 40; updates++) {
        now.smoothed_us = (7 * now.smoothed_us + TRIP_US) / 8;
        now.updates++;
        CHECK_NEAR(gauge_sample(&before, &now, UP).round_trip_us, TRIP_US, 10);
    }
}

TEST(a_newer_receivers_average_falls_at_once_and_rises_once_for_each_read)
{
    struct gauge_reading before = {
        .smoothed_us = 80000, .least_us = 30000, .rises_only_when_empty = true};
    struct gauge_reading now = before;
    now.updates = 20;
    now.calls = 1;
    now.smoothed_us = 70000;
    CHECK_EQ(gauge_sample(&before, &now, DOWN).round_trip_us, 70000);
    now.smoothed_us = 90000;
    CHECK_EQ(gauge_sample(&before, &now, DOWN).round_trip_us, 160000);
    now.smoothed_us = before.smoothed_us;
    before.backlog = 1;
    CHECK(gauge_sample(&before, &now, DOWN).is_doubtful);
}

TEST(an_average_that_stops_on_its_way_up_is_doubted_until_it_falls)
{
    struct gauge_reading before = {
        .smoothed_us = 40000, .least_us = 40000, .rises_only_when_empty = true};
    const uint32_t averages_us[] = {40000, 50000, 50000, 50000, 40000, 40000};
    const bool is_doubtful[] = {false, false, true, true, false, false};
    for (size_t i = 0; i < COUNT_OF(averages_us); i++) {
        struct gauge_reading now = before;
        now.updates++;
        now.smoothed_us = averages_us[i];
        CHECK_EQ(gauge_sample(&before, &now, DOWN).is_doubtful, is_doubtful[i]);
        before = now;
    }
}

static uint32_t delay_after(struct paths *paths, int steps, uint32_t trip_us, bool is_doubtful)
{
    struct path_sample sample = {.key = PATH_KEY(0, 0),
                                 .round_trip_us = trip_us,
                                 .least_round_trip_us = TRIP_US,
                                 .bytes = 9000,
                                 .is_doubtful = is_doubtful};
    while (steps-- > 0) {
        paths_add(paths, &sample);
        paths_judge(paths, 500);
    }
    return LOAD_RELAXED(&paths->delay_us);
}

TEST(a_doubtful_round_trip_is_overruled_for_a_while_and_never_becomes_the_baseline)
{
    static struct paths paths;
    CHECK_EQ(delay_after(&paths, 2, 3 * TRIP_US, false), 2 * TRIP_US);
    CHECK_EQ(delay_after(&paths, 3, TRIP_US, true), 2 * TRIP_US);
    paths_rebase(&paths);
    CHECK_EQ(delay_after(&paths, 5, TRIP_US, true), 0);
    CHECK_EQ(delay_after(&paths, 2, 3 * TRIP_US, false), 0);
}

TEST(of_a_receivers_round_trips_to_one_peer_the_median_counts)
{
    struct path_sample samples[] = {
        {.key = 1, .round_trip_us = 50},
        {.key = 1, .round_trip_us = 900},
        {.key = 1, .round_trip_us = 60},
        {.key = 1, .round_trip_us = 55, .is_doubtful = true},
        {.key = 2, .round_trip_us = 10, .is_doubtful = true},
    };
    const uint32_t kept_us[] = {0, 900, 60, 0, 10};
    gauge_compare(samples, COUNT_OF(samples), DOWN);
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        CHECK_EQ(samples[i].round_trip_us, kept_us[i]);
}

TEST(loopback_peers_move_up_to_16_times_what_the_others_do_for_free_within_the_maximum)
{
    const uint64_t most[] = {0, 3 * START_RATE / 2, START_RATE}, free[] = {16000, 500, 0};
    for (size_t i = 0; i < COUNT_OF(most); i++) {
        struct auto_rate state = {.most = most[i]};
        struct rate_source source;
        rate_source_init(&source, START_RATE, (struct burst){0});
        STORE_RELAXED(&source.spent_until_ns, NS_PER_S);
        auto_rate_count(&state, &source, false, 1000);
        auto_rate_count(&state, &source, true, 9000);
        auto_rate_count(&state, &source, true, 9000);
        CHECK_EQ(LOAD_RELAXED(&state.free_bytes), free[i]);
        CHECK_EQ((NS_PER_S - LOAD_RELAXED(&source.spent_until_ns)) * START_RATE / NS_PER_S,
                 free[i]);
    }
}
