// Flows that wait without the queue for as long as they have no rival.
#include "core/tokens/nap.h"

#include "simulation.h"

// At this rate a token is a microsecond.
#define RATE 1000000
#define SLICE (SLICE_NS / 1000)
#define PLENTY 1000000

static struct job_board board;
static struct job_record jobs[2];
static struct limit *limit;
static struct flow *flow;
static struct nap nap;
static int locks;

static void count_lock(void)
{
    locks++;
}

static void do_nothing(void)
{
}

static struct flow *add_flow_in_new_process(void)
{
    static const struct platform platform = {
        .now_ns = fake_now_ns, .wake = fake_wake, .lock = count_lock, .unlock = do_nothing};
    add_process()->refiller.platform = &platform;
    return &add_sender(STREAM, 0)->flow;
}

static void begin_drained(uint64_t burst_bytes)
{
    begin_world(0);
    locks = 0;
    limit = add_limit(RATE, burst_bytes);
    add_limit(RATE / 2, 0);
    flow = add_flow_in_new_process();
    CHECK_GT(flow_take(flow, PLENTY, false).bytes, 0);
}

static bool lies_down(struct flow *napper, struct nap *own)
{
    return nap_begin(own, napper, UP, 1, NEVER_NS);
}

// Returns the tokens that it wakes to.
static uint64_t sleep_through(int64_t lateness_ns)
{
    world.now_ns = nap.until_ns + lateness_ns;
    nap_end(&nap);
    return flow_take(flow, PLENTY, false).bytes;
}

static void idle_for(int64_t duration_ns)
{
    world.now_ns += duration_ns;
    flow_take(flow, PLENTY, false);
}

TEST(a_lone_flow_gets_the_rate_a_slice_at_a_time_and_seldom_takes_the_lock)
{
    begin_drained(0);
    uint64_t sent = 0;
    while (world.now_ns < START_NS + 10 * NS_PER_S) {
        CHECK(lies_down(flow, &nap));
        CHECK_EQ(nap.until_ns - world.now_ns, SLICE_NS);
        sent += sleep_through((int64_t)prng_below(&world.prng, NS_PER_MS));
    }
    CHECK_EQ(sent, (world.now_ns - START_NS) / 1000);
    CHECK_LE(locks, 51);
    CHECK_GE(locks, 10);
    CHECK_EQ(world.wakes, 0);
}

TEST(the_time_of_a_nap_counts_as_waited)
{
    begin_drained(0);
    CHECK(lies_down(flow, &nap));
    sleep_through(1000);
    CHECK_EQ(world.processes[0].meter.waited_ns[UP], SLICE_NS + 1000);
    CHECK_EQ(limit->source.waited_ns, SLICE_NS + 1000);
}

TEST(the_slowest_limit_of_a_chain_decides)
{
    begin_drained(0);
    narrow(&world.senders[0], &world.limits[1]);
    world.limits[1].source.spent_until_ns = world.now_ns;
    CHECK(lies_down(flow, &nap));
    CHECK_EQ(sleep_through(0), SLICE / 2);
    CHECK_EQ(world.limits[1].source.waited_ns, SLICE_NS);
    CHECK_EQ(limit->source.waited_ns, 0);
}

TEST(a_nap_that_is_never_ended_costs_no_tokens)
{
    begin_drained(0);
    CHECK(lies_down(flow, &nap));
    world.now_ns += 2 * SLICE_NS;
    CHECK_EQ(flow_take(flow, PLENTY, false).bytes, 2 * SLICE);
    CHECK(lies_down(flow, &nap));
}

TEST(a_process_that_takes_tokens_meanwhile_sends_it_to_the_queue_for_a_second)
{
    begin_drained(0);
    CHECK(lies_down(flow, &nap));
    world.now_ns += SLICE_NS / 2;
    CHECK_EQ(flow_take(add_flow_in_new_process(), 64, true).bytes, 64);
    sleep_through(0);
    idle_for(NS_PER_S - 1);
    CHECK(!lies_down(flow, &nap));
    idle_for(1);
    CHECK(lies_down(flow, &nap));
}

TEST(there_is_no_nap_behind_another_process_that_has_reserved_time)
{
    begin_drained(0);
    CHECK_EQ(flow_acquire(add_flow_in_new_process(), PLENTY, false).bytes, 0);
    CHECK(!lies_down(flow, &nap));
}

TEST(there_is_no_nap_while_another_job_is_active)
{
    begin_drained(0);
    struct flow *rival = add_flow_in_new_process();
    board = (struct job_board){.count = 2};
    for (int i = 0; i < 2; i++) {
        job_init(&jobs[i], &(struct job_terms){1, PRIORITY_NORMAL, {{0}}}, (struct burst){0});
        world.processes[i].limiters[0].supply.share =
            (struct share){.job = &jobs[i], .jobs = jobs, .board = &board};
    }
    CHECK(lies_down(flow, &nap));
    sleep_through(0);
    world.now_ns += SLICE_NS;
    CHECK_GT(flow_take(rival, PLENTY, false).bytes, 0);
    CHECK(!lies_down(flow, &nap));
}

TEST(a_second_flow_of_the_process_sends_both_to_the_queue)
{
    begin_drained(0);
    struct nap second;
    CHECK(lies_down(flow, &nap));
    CHECK(!lies_down(&add_sender(STREAM, 0)->flow, &second));
    sleep_through(0);
    CHECK(!lies_down(flow, &nap));
}

TEST(a_pause_and_auto_and_a_near_deadline_and_a_large_whole_call_each_need_the_queue)
{
    begin_drained(0);
    CHECK(!nap_begin(&nap, flow, UP, SLICE + 1, NEVER_NS));
    CHECK(!nap_begin(&nap, flow, UP, 1, world.now_ns + SLICE_NS - 1));
    struct limiter *limiter = &world.processes[0].limiters[0];
    limiter_set_auto(limiter, true, DOWN);
    limiter_refresh(limiter);
    CHECK(!lies_down(flow, &nap));
    limiter_set_auto(limiter, false, DOWN);
    limiter_refresh(limiter);
    CHECK(lies_down(flow, &nap));
    rate_source_set_paused(&limit->source, true, world.now_ns);
    CHECK_EQ(sleep_through(0), 0);
    CHECK(!lies_down(flow, &nap));
}

TEST(a_burst_too_small_to_make_up_for_a_late_wake_needs_the_queue)
{
    begin_drained(2 * SLICE);
    CHECK(!lies_down(flow, &nap));
}

TEST(a_turn_so_long_that_a_new_limit_would_be_seen_late_needs_the_queue)
{
    begin_drained(RATE);
    struct limiter *limiter = &world.processes[0].limiters[0];
    limiter->busy_alike = 100;
    limiter->generation--;
    limiter_refresh(limiter);
    CHECK_EQ(limiter->slice, RATE / 10);
    CHECK(!lies_down(flow, &nap));
}

TEST(a_burst_of_a_second_gives_eight_turns_a_second)
{
    begin_drained(RATE);
    CHECK(lies_down(flow, &nap));
    CHECK_EQ(sleep_through(0), RATE / 8);
}
