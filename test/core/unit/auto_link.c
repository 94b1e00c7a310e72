// `auto` on a simulated link.
#include "test/core/unit/simulated_link.h"

#define DEFAULTS ((struct auto_bounds){0})

static const double mbits[] = {2, 10, 100};
static const double trips_ms[] = {10, 40, 150};

// Runs `situation` with a job that has just started, on every link and with few and many
// connections.
static void on_every_link(void (*situation)(struct job *job))
{
    for (size_t i = 0; i < COUNT_OF(mbits) * COUNT_OF(trips_ms) * 2; i += SWEEP_STEP) {
        size_t count = i % 2 ? 16 : 1;
        sim_open(mbits[i / 6], trips_ms[i / 2 % 3]);
        check_case("%g Mbit, %g ms, %zu connections", mbits[i / 6], trips_ms[i / 2 % 3], count);
        situation(sim_start_job(FIRST, count, DEFAULTS));
    }
}

static struct job *on_a_usual_link(size_t count, struct auto_bounds bounds)
{
    sim_open(10, 40);
    return sim_start_job(FIRST, count, bounds);
}

static void check_fills_the_link_gently(size_t from_s, size_t to_s)
{
    sim_run_until((double)to_s);
    CHECK_GE(sim_percent(FIRST, from_s, from_s + 2), 90);
    CHECK_GE(sim_percent(FIRST, from_s, to_s), 90);
    CHECK_LE(sim_percent_later_than(25, from_s, to_s), 5);
}

static void check_yields_and_returns(enum rival_kind kind)
{
    size_t start_s = (size_t)sim.now_s;
    sim_set_rival(kind);
    sim_run_until((double)start_s + 20);
    CHECK_LE(sim_percent(FIRST, start_s + 3, start_s + 5), 15);
    CHECK_GE(sim_percent(RIVAL, start_s + 3, start_s + 20), 85);
    sim_set_rival(NO_RIVAL);
    sim_run_until((double)start_s + 32);
    CHECK_GE(sim_percent(FIRST, start_s + 28, start_s + 32), 90);
}

static void stay_alone(struct job *job)
{
    (void)job;
    check_fills_the_link_gently(8, 40);
}

TEST(alone_it_takes_the_link_and_adds_little_delay)
{
    on_every_link(stay_alone);
}

static void meet_cubic(struct job *job)
{
    (void)job;
    sim_run_until(12);
    check_yields_and_returns(CUBIC);
}

TEST(it_yields_to_cubic_and_returns_afterwards)
{
    on_every_link(meet_cubic);
}

// BBR's queue is about a round trip long, and must be longer than the delay that is allowed.
static void meet_bbr(struct job *job)
{
    if (sim.trip_s + 8 * PACKET / sim.way.rate < 0.015)
        STORE_RELAXED(&state_of(job)->delay_ns, 5 * NS_PER_MS);
    sim_run_until(12);
    check_yields_and_returns(BBR);
}

TEST(it_yields_to_bbr_and_returns_afterwards)
{
    on_every_link(meet_bbr);
}

// Sixteen windows of a few packets are more than a slow link holds, so they come in bursts.
static void download(struct job *job, enum job_kind kind)
{
    bool is_crowded = sim.way.rate < 1e6 && job->count > 1;
    job->kind = kind;
    sim_run_until(26);
    CHECK_GE(sim_percent(FIRST, 8, 26), is_crowded ? 80 : 90);
    CHECK_LE(sim_percent_later_than(is_crowded ? 40 : 25, 8, 26), 5);
    check_yields_and_returns(CUBIC);
}

static void download_on_a_new_kernel(struct job *job)
{
    download(job, DOWNLOAD);
}

static void download_on_an_old_kernel(struct job *job)
{
    download(job, DOWNLOAD_ON_LINUX_6_1);
}

TEST(a_download_fills_the_link_gently_yields_and_returns)
{
    on_every_link(download_on_a_new_kernel);
}

TEST(so_does_one_whose_kernel_averages_all_round_trips)
{
    on_every_link(download_on_an_old_kernel);
}

static void come_late(struct job *job)
{
    job->is_sending = false;
    sim_set_rival(CUBIC);
    sim_run_until(10);
    job->is_sending = true;
    sim_run_until(200);
    CHECK_GE(sim_percent(RIVAL, 13, 40), 85);
    CHECK_GE(sim_percent(RIVAL, 140, 200), 85);
}

TEST(it_yields_to_a_rival_that_filled_the_queue_before_it_started)
{
    on_every_link(come_late);
}

static void change_capacity(struct job *job)
{
    (void)job;
    sim_run_until(12);
    sim.way.rate /= 2;
    sim_run_until(25);
    CHECK_GE(sim_percent(FIRST, 15, 25), 85);
    CHECK_LE(sim_percent_later_than(25 + 2 * PACKET / sim.way.rate * 1000, 15, 25), 10);
    sim.way.rate *= 2;
    sim_run_until(36);
    CHECK_GE(sim_percent(FIRST, 33, 36), 90);
    sim.way.rate *= 2;
    sim_run_until(47);
    CHECK_GE(sim_percent(FIRST, 44, 47), 90);
}

TEST(it_follows_a_capacity_that_halves_and_doubles)
{
    on_every_link(change_capacity);
}

TEST(it_yields_in_a_queue_that_drops_instead_of_delaying)
{
    on_a_usual_link(1, DEFAULTS);
    sim.queue_s = 0.01;
    sim_run_until(20);
    CHECK_GE(sim_percent(FIRST, 8, 20), 85);
    sim_set_rival(CUBIC);
    sim_run_until(50);
    CHECK_LE(sim_percent(FIRST, 23, 50), 20);
    CHECK_GE(sim_percent(RIVAL, 23, 50), 70);
}

TEST(one_long_delay_does_not_hide_that_a_queue_is_short)
{
    on_a_usual_link(1, DEFAULTS);
    sim.queue_s = 0.01;
    sim_run_until(12);
    sim.way.last_known_s = sim.now_s + sim.trip_s + 0.08;
    sim_run_until(20);
    sim_set_rival(CUBIC);
    sim_run_until(50);
    CHECK_LE(sim_percent(FIRST, 23, 50), 25);
}

static void lose_packets(struct job *job)
{
    (void)job;
    sim.loss = 0.01;
    sim_run_until(60);
    CHECK_GE(sim_percent(FIRST, 8, 60), 70);
}

TEST(random_loss_is_not_taken_for_a_rival)
{
    on_every_link(lose_packets);
}

static void suffer_jitter(struct job *job)
{
    (void)job;
    sim.jitter_s = 0.02;
    sim_run_until(60);
    CHECK_GE(sim_percent(FIRST, 8, 60), 70);
    sim_set_rival(CUBIC);
    sim_run_until(80);
    CHECK_GE(sim_percent(RIVAL, 63, 80), 85);
}

TEST(jitter_is_not_taken_for_a_rival_and_hides_none)
{
    on_every_link(suffer_jitter);
}

static void change_route(struct job *job)
{
    (void)job;
    sim_run_until(12);
    sim.trip_s += 0.08;
    sim_run_until(40);
    CHECK_GE(sim_percent(FIRST, 30, 40), 90);
}

static void change_route_of_a_download(struct job *job)
{
    job->kind = DOWNLOAD;
    change_route(job);
}

TEST(a_longer_route_starves_it_only_for_a_while)
{
    on_every_link(change_route);
}

TEST(a_downloads_window_follows_a_longer_route)
{
    on_every_link(change_route_of_a_download);
}

TEST(a_round_trip_that_a_backlog_has_kept_short_does_not_hide_the_longer_route)
{
    for (size_t count = 2; count <= 8; count++) {
        struct job *job = on_a_usual_link(count, DEFAULTS);
        job->kind = DOWNLOAD;
        sim_run_until(12);
        job->connections[0].reading.backlog += 60000;
        sim.trip_s += 0.08;
        sim_run_until(38);
        CHECK_GE(sim_percent(FIRST, 32, 38), 85);
    }
}

TEST(it_finds_the_rate_of_another_network_after_a_sleep)
{
    struct job *job = on_a_usual_link(4, DEFAULTS);
    sim_run_until(12);
    job->is_sending = false;
    sim_run_until(13);
    job->is_sending = true;
    sim.way.rate /= 4;
    sim.trip_s = 0.12;
    renew(job);
    for (size_t i = 0; i < job->count; i++)
        job->connections[i].key = PATH_KEY(1, 0);
    check_fills_the_link_gently(21, 40);
}

static void meet_twin(struct job *job)
{
    sim_run_until(10);
    sim_start_job(SECOND, job->count, DEFAULTS);
    sim_run_until(90);
    for (enum sender who = FIRST; who <= SECOND; who++)
        CHECK_GE(sim_percent(who, 25, 90), 30);
}

TEST(two_jobs_in_different_pools_both_get_a_fair_part)
{
    on_every_link(meet_twin);
}

TEST(peers_at_different_distances_do_not_look_like_a_queue)
{
    struct job *job = on_a_usual_link(4, DEFAULTS);
    for (uint32_t i = 0; i < job->count; i++) {
        job->connections[i].key = PATH_KEY(0, i);
        job->connections[i].extra_trip_s = 0.05 * i;
    }
    check_fills_the_link_gently(8, 20);
    check_yields_and_returns(CUBIC);
}

TEST(a_slow_server_with_a_queue_of_its_own_does_not_slow_the_rest)
{
    struct job *job = on_a_usual_link(2, DEFAULTS);
    job->connections[1].key = PATH_KEY(0, 1);
    job->connections[1].rate_cap = 50000;
    job->connections[1].own_queue_s = 0.3;
    check_fills_the_link_gently(8, 30);
}

TEST(a_rate_that_a_slow_server_leaves_unused_does_not_grow)
{
    struct job *job = on_a_usual_link(1, DEFAULTS);
    job->connections[0].rate_cap = 200000;
    sim_run_until(30);
    CHECK_NEAR(sim_percent(FIRST, 8, 30), 16, 5);
    CHECK_LE(LOAD_RELAXED(&job->source.rate), 3 * 200000);
}

TEST(it_goes_on_after_a_short_idle_spell_and_starts_afresh_after_a_long_one)
{
    struct job *job = on_a_usual_link(1, DEFAULTS);
    sim_run_until(10);
    job->is_sending = false;
    sim_run_until(15);
    job->is_sending = true;
    check_fills_the_link_gently(15, 20);
    job->is_sending = false;
    sim_run_until(80);
    sim.way.rate /= 5;
    job->is_sending = true;
    sim_run_until(90);
    CHECK_EQ(sim_percent_later_than(150, 80, 90), 0);
    CHECK_GE(sim_percent(FIRST, 85, 90), 90);
}

TEST(short_connections_do_not_take_a_standing_queue_for_the_path)
{
    on_a_usual_link(4, DEFAULTS)->lifetime_s = 1;
    check_fills_the_link_gently(8, 20);
    check_yields_and_returns(CUBIC);
}

TEST(a_fast_local_peer_does_not_lift_the_limit_for_a_far_one)
{
    struct job *job = on_a_usual_link(2, DEFAULTS);
    job->connections[1] = (struct connection){.key = PATH_KEY(0, 1), .is_local = true};
    check_fills_the_link_gently(8, 20);
    check_yields_and_returns(CUBIC);
}

TEST(a_local_peer_does_not_raise_a_rate_that_the_far_one_is_not_trying)
{
    struct job *job = on_a_usual_link(2, DEFAULTS);
    job->connections[0].rate_cap = 100000;
    job->connections[1] = (struct connection){.key = PATH_KEY(0, 1), .is_local = true};
    sim_run_until(30);
    CHECK_LE(LOAD_RELAXED(&job->source.rate), 1000000);
}

TEST(a_rate_found_for_a_local_peer_is_not_used_on_a_far_one)
{
    struct job *job = on_a_usual_link(1, (struct auto_bounds){.most = 50000000});
    job->connections[0] = (struct connection){.key = PATH_KEY(0, 1), .is_local = true};
    sim_run_until(8);
    CHECK_EQ(LOAD_RELAXED(&job->source.rate), 50000000);
    job->count = 2;
    sim_run_until(9);
    while (sim.now_s < 20) {
        sim_run_until(sim.now_s + 0.05);
        CHECK_LE(LOAD_RELAXED(&job->source.rate), 4 * sim.way.rate);
    }
    CHECK_EQ(sim_percent_later_than(150, 10, 20), 0);
    CHECK_GE(sim_percent(FIRST, 16, 20), 90);
}

TEST(it_stays_between_its_bounds)
{
    struct job *job = on_a_usual_link(1, (struct auto_bounds){.least = 250000, .most = 500000});
    sim_run_until(10);
    CHECK_NEAR(sim_percent(FIRST, 5, 10), 40, 1);
    sim_set_rival(CUBIC);
    while (sim.now_s < 30) {
        sim_run_until(sim.now_s + 0.05);
        CHECK_GE(LOAD_RELAXED(&job->source.rate), 250000);
    }
    CHECK_NEAR(sim_percent(FIRST, 15, 30), 20, 10);
}

TEST(a_longer_delay_is_allowed_when_it_is_asked_for)
{
    on_a_usual_link(1, (struct auto_bounds){.delay_ns = 100 * NS_PER_MS});
    sim_run_until(60);
    CHECK_GE(sim_percent_later_than(25, 8, 60), 20);
    CHECK_LE(sim_percent_later_than(100, 8, 60), 1);
}
