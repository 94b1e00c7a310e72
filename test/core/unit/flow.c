// One step at a time through a flow's life: taking, waiting, expiring, withdrawing and forking.
#include "simulation.h"

// At this rate a token is a microsecond.
#define RATE 1000000
#define BURST 50000
#define SLICE (SLICE_NS / 1000)
#define PLENTY 1000000

static struct limit *limit;
static struct process *process;
static struct flow *flow;

static struct flow *add_flow(void)
{
    return &add_sender(STREAM, 0)->flow;
}

static void begin(void)
{
    begin_world(0);
    limit = add_limit(RATE, BURST);
    add_limit(RATE / 10, BURST / 10);
    process = add_process();
    flow = add_flow();
}

static void begin_drained(void)
{
    begin();
    CHECK_EQ(flow_take(flow, PLENTY, false).bytes, BURST);
}

// Empties the source and the bucket.
static uint64_t tokens_left(void)
{
    return limiter_take(&process->limiters[0], 1, PLENTY);
}

TEST(the_fast_path_reads_no_clock_and_plans_no_work)
{
    begin();
    CHECK_EQ(flow_take(flow, 1, false).bytes, 1);
    world.clock_reads = 0;
    for (int i = 0; i < SLICE / 100; i++)
        CHECK_EQ(flow_take(flow, 100, false).bytes, 100);
    CHECK_EQ(world.clock_reads, 0);
    CHECK_EQ(process->refiller.next_ns, NEVER_NS);
}

TEST(a_whole_call_takes_all_or_nothing)
{
    begin();
    CHECK_EQ(flow_take(flow, BURST + 1, true).bytes, 0);
    CHECK_EQ(flow_take(flow, BURST, true).bytes, BURST);
}

TEST(what_a_call_did_not_use_is_there_for_the_next)
{
    begin();
    struct permit permit = flow_take(flow, PLENTY, false);
    CHECK_EQ(permit.bytes, BURST);
    finish_call(&permit, 1000);
    CHECK_EQ(tokens_left(), BURST - 1000);
}

TEST(bytes_that_passed_unpaid_are_a_debt)
{
    begin_drained();
    struct permit permit = flow_borrow(flow, 3000);
    finish_call(&permit, 3000);
    run_for(10 * NS_PER_MS);
    CHECK_EQ(tokens_left(), 7000);
}

TEST(a_call_during_which_the_limit_fell_owes_no_more_than_a_datagram)
{
    begin_drained();
    struct permit permit = flow_borrow(flow, PLENTY);
    rate_source_set_burst(process->limiters[0].source, (struct burst){BURST, 0});
    rate_source_set_rate(process->limiters[0].source, RATE / 2, world.now_ns);
    limiter_refresh(&process->limiters[0]);
    finish_call(&permit, PLENTY);
    run_for(140 * NS_PER_MS);
    CHECK_EQ(tokens_left(), 70000 - 65536);
}

TEST(a_waiter_is_funded_exactly_when_its_tokens_are_due_and_woken_once)
{
    begin_drained();
    CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, 0);
    uint32_t seen = flow_prepare_sleep(flow);
    CHECK_EQ(flow_estimate_ns(flow), START_NS + SLICE_NS);
    run_for(SLICE_NS - 1);
    CHECK(flow_is_waiting(flow));
    CHECK_EQ(flow->wakes, seen);
    run_for(1);
    CHECK_NE(flow->wakes, seen);
    CHECK_EQ(world.wakes, 1);
    CHECK_EQ(flow_take(flow, PLENTY, false).bytes, SLICE);
    CHECK_EQ(process->meter.waited_ns[UP], SLICE_NS);
}

TEST(a_waiter_funds_itself_when_there_is_no_refiller)
{
    begin_drained();
    CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, 0);
    world.now_ns = flow_estimate_ns(flow);
    CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, SLICE);
}

TEST(a_datagram_larger_than_the_burst_waits_for_all_it_needs)
{
    begin();
    CHECK_EQ(flow_acquire(flow, 64000, true).bytes, 0);
    run_for(14 * NS_PER_MS - 1);
    CHECK_EQ(flow_acquire(flow, 64000, true).bytes, 0);
    run_for(1);
    CHECK_EQ(flow_acquire(flow, 64000, true).bytes, 64000);
}

TEST(flows_are_funded_in_the_order_they_came)
{
    begin_drained();
    for (int i = 1; i <= 40; i++)
        CHECK_EQ(flow_acquire(add_flow(), prng_between(&world.prng, 1, PLENTY), false).bytes, 0);
    while (refiller_waiting(&process->refiller) > 0) {
        run_for(NS_PER_MS / 10);
        for (int i = 1; i < 40; i++)
            CHECK_GE(world.senders[i].fundings, world.senders[i + 1].fundings);
    }
    CHECK_EQ(world.senders[40].fundings, 1);
}

TEST(a_newcomer_cannot_draw_from_the_source_past_the_queue)
{
    begin_drained();
    CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, 0);
    world.now_ns += 20 * NS_PER_MS;
    CHECK_EQ(flow_take(add_flow(), 1, false).bytes, 0);
}

TEST(withdrawing_at_any_moment_forfeits_no_token)
{
    for (int ms = 0; ms <= 30; ms++) {
        check_case("after %d ms", ms);
        begin_drained();
        CHECK_EQ(flow_acquire(flow, 20000, true).bytes, 0);
        run_for(ms * NS_PER_MS);
        flow_cancel(flow);
        run_for((40 - ms) * NS_PER_MS);
        CHECK_EQ(tokens_left(), 40000);
        run_for(CREDIT_LIFE_NS);
        CHECK_EQ(process->refiller.next_ns, NEVER_NS);
    }
}

TEST(withdrawing_wakes_the_flows_sleepers_and_stalls_nobody_behind_it)
{
    begin_drained();
    struct flow *behind = add_flow();
    CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, 0);
    CHECK_EQ(flow_acquire(behind, PLENTY, false).bytes, 0);
    flow_prepare_sleep(flow);
    flow_cancel(flow);
    CHECK_EQ(world.wakes, 1);
    run_for(SLICE_NS);
    CHECK_GT(flow_take(behind, PLENTY, false).bytes, 0);
}

TEST(tokens_that_a_full_bucket_cannot_hold_return_to_the_source)
{
    begin_drained();
    struct flow *second = add_flow();
    CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, 0);
    CHECK_EQ(flow_acquire(second, PLENTY, false).bytes, 0);
    flow_cancel(flow);
    run_for(0);
    flow_refund(flow, SLICE);
    run_for(SLICE_NS);
    flow_cancel(second);
    CHECK_EQ(tokens_left(), 2 * SLICE);
}

TEST(a_grant_that_goes_unused_expires_but_its_promise_holds_once)
{
    begin_drained();
    CHECK(!flow_acquire_readiness(flow));
    run_for(SLICE_NS + CREDIT_LIFE_NS);
    CHECK_EQ(tokens_left(), SLICE + CREDIT_LIFE_NS / 1000);
    CHECK(flow_is_ready(flow));
    CHECK_EQ(flow_take(flow, 100, false).bytes, 0);
    CHECK_GT(flow_redeem(flow), 0);
    CHECK_EQ(flow_redeem(flow), 0);
    CHECK(!flow_is_ready(flow));
}

TEST(a_flow_that_was_called_ready_moves_even_if_another_takes_the_rest)
{
    begin();
    CHECK(flow_is_ready(flow));
    CHECK_EQ(flow_take(add_flow(), PLENTY, false).bytes, BURST - SMALL_BYTES);
    CHECK_EQ(flow_take(flow, PLENTY, false).bytes, SMALL_BYTES);
}

TEST(a_caller_that_gave_up_keeps_its_place_for_one_turn_only)
{
    begin_drained();
    CHECK_EQ(flow_acquire(flow, PLENTY, true).bytes, 0);
    flow_give_up(flow);
    run_for(SLICE_NS);
    CHECK(!flow_is_waiting(flow));
}

TEST(a_chain_charges_every_link_what_the_narrowest_gave)
{
    begin();
    narrow(&world.senders[0], &world.limits[1]);
    CHECK_EQ(flow_take(flow, PLENTY, false).bytes, BURST / 10);
    CHECK_EQ(tokens_left(), BURST - BURST / 10);
}

TEST(an_early_link_gets_back_what_a_later_one_refused)
{
    begin_drained();
    narrow(&world.senders[0], &world.limits[1]);
    CHECK_EQ(flow_take(flow, PLENTY, false).bytes, 0);
    CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, 0);
    flow_cancel(flow);
    run_for(0);
    CHECK_EQ(limiter_take(&process->limiters[1], 1, PLENTY), BURST / 10);
}

TEST(a_pause_stops_even_the_tokens_in_the_bucket)
{
    begin();
    CHECK_EQ(flow_take(flow, 1, false).bytes, 1);
    rate_source_set_paused(&limit->source, true, world.now_ns);
    CHECK_EQ(flow_take(flow, 1, false).bytes, 0);
    CHECK_EQ(flow_acquire(flow, 1, false).bytes, 0);
    run_for(10 * NS_PER_S);
    CHECK(flow_is_waiting(flow));
    rate_source_set_paused(&limit->source, false, world.now_ns);
    run_for(RATE_RECHECK_NS);
    CHECK(!flow_is_waiting(flow));
}

TEST(a_flow_moved_to_another_chain_leaves_the_old_queue)
{
    static const struct chain unlimited;
    begin_drained();
    CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, 0);
    flow_rebind(flow, &unlimited);
    CHECK_EQ(flow_take(flow, PLENTY, false).bytes, PLENTY);
    run_for(10 * NS_PER_MS);
    CHECK_EQ(tokens_left(), 10000);
}

TEST(a_forked_child_has_neither_its_parents_credit_nor_its_waiters)
{
    begin_drained();
    struct flow *waiting = add_flow();
    CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, 0);
    run_for(SLICE_NS);
    CHECK_EQ(flow_acquire(waiting, PLENTY, true).bytes, 0);
    refiller_forked(&process->refiller);
    limiter_forked(&process->limiters[0]);
    CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, 0);
    CHECK_EQ(refiller_waiting(&process->refiller), 1);
    flow_cancel(waiting);
    run_for(2 * SLICE_NS);
    CHECK_EQ(flow_take(flow, PLENTY, false).bytes, SLICE);
}

TEST(a_forked_child_cannot_spend_its_parents_bucket)
{
    begin_drained();
    flow_refund(flow, SLICE);
    refiller_forked(&process->refiller);
    limiter_forked(&process->limiters[0]);
    struct flow *opened_later = add_flow();
    CHECK_EQ(flow_take(opened_later, 1, false).bytes, 0);
    CHECK_EQ(flow_acquire(opened_later, 1, false).bytes, 0);
}

// Takes, settles, withdraws or lets time pass. Returns the bytes that moved.
static uint64_t act_at_random(struct flow *actor, struct permit *in_flight)
{
    uint64_t used = 0;
    if (in_flight->bytes > 0) {
        used = prng_below(&world.prng, in_flight->bytes + 1);
        finish_call(in_flight, used);
    } else if (by_chance(20)) {
        flow_cancel(actor);
    } else {
        *in_flight = flow_acquire(actor, prng_between(&world.prng, 1, 3 * SLICE), by_chance(50));
    }
    run_for((int64_t)prng_below(&world.prng, 1000) * 1000);
    return used;
}

TEST(through_random_waits_refunds_and_withdrawals_every_token_is_used_or_still_there)
{
    for (int seed = 0; seed < 100; seed++) {
        struct permit in_flight[4] = {0};
        uint64_t used = 0;
        check_case("seed %d", seed);
        begin_world(seed);
        // The burst is too large to overflow, so nothing may be lost.
        add_limit(RATE, PLENTY);
        process = add_process();
        for (size_t i = 0; i < COUNT_OF(in_flight); i++)
            add_flow();
        CHECK_EQ(tokens_left(), PLENTY);
        for (int step = 0; step < 500; step++) {
            size_t i = prng_below(&world.prng, COUNT_OF(in_flight));
            used += act_at_random(&world.senders[i].flow, &in_flight[i]);
        }
        for (size_t i = 0; i < COUNT_OF(in_flight); i++) {
            used += in_flight[i].bytes;
            flow_cancel(&world.senders[i].flow);
        }
        run_for(300 * NS_PER_MS); // until the limiter has forgotten the crowd
        CHECK_EQ(used + tokens_left(), (world.now_ns - START_NS) / 1000);
    }
}

static int64_t sleeps_until_ns[8];
static int sleeps;

static void no_lock(void)
{
}

// During the refiller's first sleep, a flow begins to wait.
static void sleep_on_fake_clock(_Atomic uint32_t *word, uint32_t expected, int64_t deadline_ns)
{
    CHECK_LT(sleeps, COUNT_OF(sleeps_until_ns));
    sleeps_until_ns[sleeps++] = deadline_ns;
    if (sleeps == 1)
        CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, 0);
    if (*word == expected)
        world.now_ns = deadline_ns;
}

TEST(the_idle_refiller_is_woken_by_a_request_sleeps_out_its_deficit_and_then_leaves)
{
    struct platform platform = fake_platform;
    platform.lock = platform.unlock = no_lock;
    platform.wait = sleep_on_fake_clock;
    begin_drained();
    process->refiller.platform = &platform;
    refiller_run(&process->refiller);
    CHECK_EQ(world.wakes, 1);
    CHECK_EQ(sleeps_until_ns[0], START_NS + REFILLER_LINGER_NS);
    CHECK_EQ(sleeps_until_ns[1], START_NS + SLICE_NS);
    CHECK_EQ(world.senders[0].fundings, 1);
    CHECK_EQ(world.now_ns, START_NS + SLICE_NS + CREDIT_LIFE_NS + REFILLER_LINGER_NS);
}

TEST(the_refiller_only_looks_in_on_a_lone_waiter_but_is_woken_for_a_second)
{
    begin_drained();
    process->refiller.lone_waiters_step = true;
    process->refiller.asleep_until_ns = START_NS + 25 * NS_PER_MS;
    CHECK_EQ(flow_acquire(flow, PLENTY, false).bytes, 0);
    CHECK_EQ(world.wakes, 0);
    CHECK_EQ(flow_acquire(add_flow(), PLENTY, false).bytes, 0);
    CHECK_EQ(world.wakes, 1);
}

static int waiter_steps_until_sleep;

// The waiter does its own steps through the first sleeps, and then no longer.
static void sleep_beside_waiter(_Atomic uint32_t *word, uint32_t expected, int64_t deadline_ns)
{
    (void)word, (void)expected;
    sleeps_until_ns[sleeps++] = deadline_ns - world.now_ns;
    process->refiller.stopping = sleeps == 4;
    for (; sleeps <= waiter_steps_until_sleep && world.now_ns < deadline_ns;
         world.now_ns += NS_PER_MS)
        flow_acquire(flow, PLENTY, true);
    world.now_ns = deadline_ns;
}

TEST(the_refiller_looks_in_seldom_while_a_lone_waiter_keeps_up_and_often_once_it_does_not)
{
    struct platform platform = fake_platform;
    platform.lock = platform.unlock = no_lock;
    platform.wait = sleep_beside_waiter;
    begin_drained();
    process->refiller.platform = &platform;
    process->refiller.lone_waiters_step = true;
    waiter_steps_until_sleep = 2;
    CHECK_EQ(flow_acquire(flow, PLENTY, true).bytes, 0);
    refiller_run(&process->refiller);
    const int expected_ms[] = {25, 100, 100, 25};
    for (size_t i = 0; i < COUNT_OF(expected_ms); i++)
        CHECK_EQ(sleeps_until_ns[i], expected_ms[i] * NS_PER_MS);
}

TEST(a_throng_of_threads_gets_larger_turns_and_sleeps_longer_until_it_has_gone)
{
    begin_drained();
    struct limiter *limiter = process->limiters;
    set_rate(world.limits, 100000000);
    limiter_refresh(limiter);
    while (limiter_take(limiter, 1, PLENTY) > 0)
        continue;
    for (int i = 0; i < 200; i++) {
        flow = add_flow();
        CHECK_EQ(flow_acquire(flow, FLOW_TAKE_MAX, true).bytes, 0);
    }
    CHECK_EQ(limiter_quantum(limiter), limiter->slice / 64);
    for (int i = 1; i <= 200; i++)
        flow_prepare_sleep(&world.senders[i].flow);
    CHECK_EQ(limiter_quantum(limiter), limiter->slice / 8);
    run_for(500 * NS_PER_MS);
    CHECK(flow_estimate_ns(flow) > world.now_ns + RATE_RECHECK_NS ||
          flow_estimate_ns(&world.senders[100].flow) > world.now_ns + RATE_RECHECK_NS);
    for (int i = 1; i <= 200; i++)
        flow_cancel(&world.senders[i].flow);
    CHECK_EQ(process->refiller.sleeping, 0);
    refiller_step(&process->refiller, world.now_ns + NS_PER_S);
    CHECK(!refiller_is_thronged(&process->refiller));
}

TEST(small_calls_take_a_deposit_at_a_time_from_a_well_filled_bucket_only)
{
    begin();
    struct bucket bucket;
    bucket_init(&bucket, PLENTY, WELL_FILLED_BYTES + SMALL_BYTES);
    CHECK(!flow_try_spend_deposit(flow, &bucket, 0));
    CHECK(!flow_try_spend_deposit(flow, &bucket, SMALL_BYTES));
    for (int i = 0; i < SMALL_BYTES / 64; i++) {
        CHECK(flow_try_spend_deposit(flow, &bucket, 64));
        CHECK_EQ(bucket_balance(&bucket), WELL_FILLED_BYTES);
    }
    CHECK(flow_try_spend_deposit(flow, &bucket, 64));
    CHECK(!flow_try_spend_deposit(flow, &bucket, 64));
    CHECK_EQ(bucket_balance(&bucket) + flow->credit, WELL_FILLED_BYTES - 64);
}
