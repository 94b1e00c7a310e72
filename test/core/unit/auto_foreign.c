// `auto` on a simulated link whose delay is not all the job's own doing, and with jobs that are not
// one bulk stream.
#include "test/core/unit/simulated_link.h"

#define DEFAULTS ((struct auto_bounds){0})
#define SEEDS 8
#define BACK_TIMES_FASTER 5

// Runs `situation` with a job that has just started on a link of 4 Mbit and 40 ms, and returns the
// mean of what that returns.
static double on_average(enum job_kind kind, size_t count, double (*situation)(struct job *job))
{
    double sum = 0;
    int runs = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed += SWEEP_STEP, runs++) {
        sim_open(4, 40);
        sim.prng = prng_seeded(seed);
        check_case("kind %d, %zu connections, seed %d", kind, count, (int)seed);
        struct job *job = sim_start_job(FIRST, count, DEFAULTS);
        job->kind = kind;
        sum += situation(job);
    }
    return sum / runs;
}

static void wander_until(size_t time_s)
{
    while (sim.now_s < (double)time_s) {
        sim.trip_s = 0.04 + 0.04 * chance();
        sim_run_until(floor(sim.now_s) + 1);
    }
}

static void check_yields(size_t from_s, bool is_back)
{
    sim_set_rival(CUBIC);
    sim.rival.flight.is_back = is_back;
    sim_run_until((double)from_s + 10);
    CHECK_GE(sim_percent(RIVAL, from_s + 3, from_s + 10), 85);
}

static double wander(struct job *job)
{
    wander_until(50);
    CHECK_LE(sim_percent_later_than(job->kind == UPLOAD ? 25 : 45, 8, 50), 5);
    sim_set_rival(CUBIC);
    wander_until(60);
    CHECK_GE(sim_percent(RIVAL, 53, 60), 85);
    return sim_percent(FIRST, 8, 50);
}

TEST(a_round_trip_that_wanders_is_not_taken_for_a_queue_and_hides_no_rival)
{
    CHECK_GE(on_average(UPLOAD, 1, wander), 85);
    CHECK_GE(on_average(UPLOAD, 4, wander), 85);
    CHECK_GE(on_average(DOWNLOAD, 1, wander), 88);
    CHECK_GE(on_average(DOWNLOAD, 4, wander), 88);
}

static double wander_beside_bbr(struct job *job)
{
    (void)job;
    wander_until(20);
    sim_set_rival(BBR);
    wander_until(40);
    CHECK_GE(sim_percent(RIVAL, 23, 40), 85);
    return 0;
}

TEST(nor_does_it_hide_a_rival_whose_queue_is_short)
{
    on_average(DOWNLOAD, 1, wander_beside_bbr);
}

static double step(struct job *job)
{
    (void)job;
    for (int number = 1; number <= 3; number++) {
        sim_run_until(15 * number);
        sim.trip_s = 0.04 + number % 2 * (0.02 + 0.02 * chance());
    }
    sim_run_until(50);
    CHECK_GE(sim_percent(FIRST, 8, 50), 90);
    CHECK_LE(sim_percent_later_than(25, 8, 50), 5);
    check_yields(50, false);
    return 0;
}

TEST(a_round_trip_that_steps_costs_little)
{
    on_average(UPLOAD, 1, step);
    on_average(DOWNLOAD, 1, step);
}

// A cell's capacity, which moves by up to a third every 200 ms. It is given out in bursts.
static struct prng cell_prng;
static double cell_rate, cell_s, cell_offered;
static int cell_changes;

static double cell_chance(void)
{
    return (double)prng_below(&cell_prng, 1000000) / 1e6;
}

static double next_cell_chance_s(double after_s)
{
    do {
        for (; 0.2 * cell_changes < cell_s; cell_changes++)
            cell_rate *= pow(sim.way.rate / cell_rate, 0.1) * exp(0.7 * (cell_chance() - 0.5));
        cell_s += cell_chance() < 0.2 ? -log(1 - cell_chance()) * 5 * PACKET / cell_rate : 0;
        cell_offered += cell_s >= 8 && cell_s < 68 ? PACKET : 0;
    } while (cell_s < after_s);
    return cell_s;
}

static void open_cell(void)
{
    cell_prng = sim.prng;
    cell_rate = sim.way.rate;
    cell_s = cell_offered = 0;
    cell_changes = 0;
    sim.way.next_chance_s = next_cell_chance_s;
}

static double p95_ms(void)
{
    double delay_ms = 0;
    while (sim_percent_later_than(delay_ms, 8, 68) > 5)
        delay_ms += 10;
    return delay_ms;
}

static double drive_for_share(struct job *job)
{
    (void)job;
    open_cell();
    sim_run_until(68);
    double percent = sim_percent(FIRST, 8, 68) * 60 * sim.way.rate / cell_offered;
    sim_set_rival(CUBIC);
    sim_run_until(88);
    CHECK_GE(sim_percent(RIVAL, 71, 88), 85.0 / 15 * sim_percent(FIRST, 71, 88));
    return percent;
}

static double drive_for_delay(struct job *job)
{
    (void)job;
    open_cell();
    sim_run_until(68);
    return p95_ms();
}

static double drive_unlimited(struct job *job)
{
    job->is_sending = false;
    sim_set_rival(CUBIC);
    return drive_for_delay(job);
}

TEST(it_follows_a_capacity_that_never_rests_and_still_yields)
{
    for (enum job_kind kind = UPLOAD; kind <= DOWNLOAD; kind++) {
        CHECK_GE(on_average(kind, 1, drive_for_share), 70);
        CHECK_LE(on_average(kind, 1, drive_for_delay), on_average(kind, 1, drive_unlimited) / 2);
    }
}

// A second's worth every four seconds.
static void play_video(bool is_back, bool has_hystart)
{
    sim.back.rate = BACK_TIMES_FASTER * sim.way.rate;
    for (int time_s = 6; time_s < 38; time_s += 4) {
        sim_run_until(time_s);
        sim_set_rival(CUBIC);
        sim.rival.flight.is_back = is_back;
        sim.rival.has_hystart = has_hystart;
        sim.rival.packets = (size_t)((is_back ? sim.back.rate : sim.way.rate) / PACKET);
    }
    sim_run_until(38);
}

TEST(an_upload_goes_on_beside_a_video_that_comes_the_other_way)
{
    for (int has_hystart = 0; has_hystart <= 1; has_hystart++) {
        sim_open(4, 40);
        sim_start_job(FIRST, 1, DEFAULTS);
        play_video(true, has_hystart);
        CHECK_GE(sim_percent(FIRST, 8, 38), 75);
        check_yields(38, false);
    }
}

TEST(it_makes_way_for_a_video_that_goes_the_same_way_and_uses_its_pauses)
{
    sim_open(4, 40);
    sim_start_job(FIRST, 1, DEFAULTS);
    play_video(false, false);
    CHECK_LE(sim.rival.finished_s - 34, 1.8);
    CHECK_GE(sim_percent(FIRST, 8, 38), 60);
}

TEST(an_upload_goes_on_beside_a_download_that_keeps_the_way_back_full)
{
    sim_open(4, 40);
    sim.back.rate = BACK_TIMES_FASTER * sim.way.rate;
    sim_start_job(FIRST, 1, DEFAULTS);
    sim_run_until(10);
    sim_set_rival(CUBIC);
    sim.rival.flight.is_back = sim.rival.has_hystart = true;
    sim_run_until(40);
    CHECK_GE(sim_percent(FIRST, 13, 40), 65);
}

static double go_both_ways(struct job *upload)
{
    sim.back.rate = BACK_TIMES_FASTER * sim.way.rate;
    sim_run_until(0.3 * chance());
    struct job *download = sim_start_job(SECOND, upload->count, DEFAULTS);
    download->kind = DOWNLOAD;
    download->is_back = true;
    download->pair = upload->pair;
    sim_run_until(36);
    CHECK_GE(sim_percent(SECOND, 10, 36), 80);
    CHECK_LE(sim_percent_later_than(25, 10, 36), 5);
    check_yields(36, chance() < 0.5);
    return sim_percent(FIRST, 10, 36);
}

TEST(a_job_fills_both_directions_at_once)
{
    CHECK_GE(on_average(UPLOAD, 1, go_both_ways), 80);
    CHECK_GE(on_average(UPLOAD, 4, go_both_ways), 80);
}

static double fill_gently_and_yield(struct job *job)
{
    (void)job;
    sim_run_until(40);
    CHECK_LE(sim_percent_later_than(25, 8, 40), 5);
    check_yields(40, false);
    return sim_percent(FIRST, 8, 40);
}

static double send_small_files(struct job *job)
{
    job->file_packets = 20;
    return fill_gently_and_yield(job);
}

TEST(small_files_do_not_come_in_bursts)
{
    CHECK_GE(on_average(UPLOAD, 4, send_small_files), 90);
}

// It sends for 160 ms at best, and then waits for 90.
static double send_with_pauses(struct job *job)
{
    sim.way.rate *= 2.5;
    job->file_packets = 138;
    job->think_s = 0.02;
    return fill_gently_and_yield(job);
}

TEST(a_programs_pauses_are_not_taken_for_a_slower_link)
{
    CHECK_GE(on_average(UPLOAD, 1, send_with_pauses), 61);
}

static double borrow(struct job *job)
{
    job->is_unmeasured = true;
    return fill_gently_and_yield(job);
}

TEST(round_trips_alone_are_enough)
{
    CHECK_GE(on_average(UPLOAD, 1, borrow), 90);
}

static double send_messages(struct job *job)
{
    job->message_turns = 11;
    return fill_gently_and_yield(job);
}

TEST(a_peer_whose_acknowledgements_are_out_of_step_does_not_look_like_a_queue)
{
    for (size_t count = 1; count <= 4; count++)
        CHECK_GE(on_average(UPLOAD, count, send_messages), 90);
}

TEST(the_start_of_an_upload_makes_no_long_queue)
{
    for (int mbit = 2; mbit <= 100; mbit += 1 + mbit / 4) {
        sim_open(mbit, 40);
        sim_start_job(FIRST, 1, DEFAULTS);
        sim_run_until(8);
        CHECK_EQ(sim_percent_later_than(60, 0, 8), 0);
        CHECK_GE(sim_percent(FIRST, 3, 8), 90);
    }
}

TEST(a_little_is_soon_sent_over_a_fast_link)
{
    sim_open(100, 40);
    sim_start_job(FIRST, 1, DEFAULTS);
    sim_run_until(1.15);
    CHECK_GE(sim.carried[FIRST], 3e6);
}

TEST(a_job_whose_maximum_is_far_below_the_link_still_yields_to_a_short_queue)
{
    sim_open(10, 30);
    sim_start_job(FIRST, 1, (struct auto_bounds){.most = 250000});
    sim_run_until(12);
    sim_set_rival(BBR);
    sim_run_until(30);
    CHECK_LE(sim_percent(FIRST, 15, 30), 10);
}
