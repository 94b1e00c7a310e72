#include "core/auto/auto_rate.h"

#include "core/auto/auto_log.h"
#include "core/base/log.h"
#include "core/base/text.h"

#define IDLE_MS 2000
#define FORGET_MS 30000
#define BLIND_MS 2000
#define LOCAL_MS 5000
#define SHOWN_NS (5 * NS_PER_S)
#define HURRIED_MS 3000
#define FREE_TIMES 16 // each of a tunnel's clients gets as many turns as the tunnel
#define BUSY_MS 500
#define LEAD_MS 4000
#define BYTES_PER_ACK_BYTE 50 // of a download, for each that its acknowledgements take
#define PAUSE_MS 10
#define UNSENT_FREE_MS 10
#define UNSENT_CLEARED_MS 250
#define WORDS_IN_USE (sizeof(struct governor) / sizeof(int64_t))

_Static_assert(WORDS_IN_USE <= AUTO_GOVERNOR_WORDS && sizeof(struct auto_rate) == 744 &&
                   offsetof(struct auto_rate, least) == 8,
               "the shared pool's layout depends on it");

// One step in the making.
struct step {
    struct auto_pair *pair;
    struct auto_rate *state, *opposite;
    enum direction direction;
    int64_t now_ns, elapsed_ms;
    int64_t given_rate; // to the program, since the last step
    struct auto_bounds bounds;
    struct verdict verdict;
    union {
        struct governor governor;
        int64_t words[WORDS_IN_USE];
    };
};

static int64_t in_range(int64_t value)
{
    return clamp(value, 0, GOVERNOR_FIELD_MAX);
}

// A time that lies ahead is from another boot or is damaged, and counts as long ago.
static int64_t ms_since(int64_t then_ns, int64_t now_ns)
{
    if (then_ns <= 0 || then_ns - NS_PER_S > now_ns)
        return INT32_MAX;
    return min_i64(max_i64(now_ns - then_ns, 0) / NS_PER_MS, INT32_MAX);
}

void auto_rate_set_bounds(struct auto_rate *state, const struct auto_bounds *bounds)
{
    STORE_RELAXED(&state->least, bounds->least);
    STORE_RELAXED(&state->most, bounds->most);
    STORE_RELAXED(&state->delay_ns, bounds->delay_ns);
}

struct auto_bounds auto_bounds_in_force(struct auto_bounds given)
{
    uint64_t most = given.most ? min_u64(given.most, RATE_MAX) : RATE_MAX;
    return (struct auto_bounds){
        min_u64(given.least ? given.least : AUTO_LEAST_DEFAULT, most),
        most,
        given.delay_ns ? min_u64(given.delay_ns, AUTO_DELAY_MOST_NS) : AUTO_DELAY_DEFAULT_NS,
    };
}

struct auto_bounds auto_rate_bounds(const struct auto_rate *state)
{
    return (struct auto_bounds){LOAD_RELAXED(&state->least), LOAD_RELAXED(&state->most),
                                LOAD_RELAXED(&state->delay_ns)};
}

uint64_t auto_start_rate(struct auto_bounds given)
{
    struct auto_bounds bounds = auto_bounds_in_force(given);
    struct governor governor;
    governor_restart(&governor, &bounds);
    return (uint64_t)governor.rate;
}

// The first step finds that none came before it, and starts the governor afresh.
void auto_rate_turn_on(struct auto_rate *state, struct rate_source *source, int64_t now_ns)
{
    if (auto_rate_is_on(state))
        return;
    STORE_RELAXED(&state->claimed_ns, 0);
    STORE_RELAXED(&state->measured_ns, 0);
    STORE_RELAXED(&state->has_warned, 0);
    rate_source_set_rate(source, auto_start_rate(auto_rate_bounds(state)), now_ns);
    atomic_store(&state->is_on, 1);
}

void auto_rate_turn_off(struct auto_rate *state)
{
    atomic_store(&state->is_on, 0);
}

// `bytes` is a difference, which may have come out below 0.
static int64_t per_second(uint64_t bytes, int64_t elapsed_ms)
{
    return in_range(in_range((int64_t)bytes) * 1000 / elapsed_ms);
}

static struct observation observe(struct auto_rate *state, const struct verdict *verdict,
                                  uint64_t bytes, int64_t now_ns)
{
    int64_t elapsed_ms = max_i64(ms_since(LOAD_RELAXED(&state->measured_ns), now_ns), 1);
    uint64_t moved = bytes - LOAD_RELAXED(&state->measured_bytes);
    STORE_RELAXED(&state->measured_ns, now_ns);
    STORE_RELAXED(&state->measured_bytes, bytes);
    STORE_RELAXED(&state->blind_ms, 0);
    return (struct observation){
        .elapsed_ms = elapsed_ms,
        .delivered = per_second(moved, elapsed_ms) * (1000 - verdict->leftover) / 1000,
        .round_trip_us = verdict->round_trip_us,
        .delay_us = verdict->delay_us,
        .has_loss = verdict->has_loss,
        .is_pressing = verdict->is_pressing,
        .is_borrowed = verdict->is_borrowed,
        .has_backlog = verdict->unsent > 0,
    };
}

// What nearer peers could take, or another network, says nothing about the way to these.
static bool is_elsewhere(struct auto_rate *state, const struct verdict *verdict)
{
    uint32_t before =
        verdict->reach == REACH_NONE ? REACH_NONE : atomic_exchange(&state->reach, verdict->reach);
    return verdict->has_moved || (before != REACH_NONE && before < verdict->reach);
}

void auto_rate_count(struct auto_rate *state, struct rate_source *source, bool is_loopback,
                     uint64_t bytes)
{
    uint64_t rate = min_u64(LOAD_RELAXED(&source->rate), RATE_MAX);
    uint64_t credit = min_u64(LOAD_RELAXED(&state->free_credit), rate);
    if (rate == 0)
        return;
    if (!is_loopback) {
        // All of it together stays within the maximum.
        uint64_t most = auto_bounds_in_force(auto_rate_bounds(state)).most;
        uint64_t share = min_u64(1000 * (most - min_u64(most, rate)) / rate, 1000 * FREE_TIMES);
        STORE_RELAXED(&state->free_credit, credit + bytes * share / 1000);
        return;
    }
    bytes = min_u64(bytes, credit);
    STORE_RELAXED(&state->free_credit, credit - bytes);
    ADD_RELAXED(&state->free_bytes, bytes);
    spent_restore(&source->spent_until_ns, duration_rounded_up_ns(bytes, rate));
}

static bool is_busy(const struct auto_rate *state, int64_t now_ns)
{
    return auto_rate_is_on(state) && ms_since(LOAD_RELAXED(&state->busy_ns), now_ns) < BUSY_MS;
}

static void lead(struct auto_pair *pair, enum direction direction, int64_t now_ns)
{
    STORE_RELAXED(&pair->leader, direction);
    STORE_RELAXED(&pair->led_ns, now_ns);
}

static bool must_wait(const struct step *step)
{
    if (LOAD_RELAXED(&step->pair->leader) == step->direction)
        return false;
    if (is_busy(step->opposite, step->now_ns) &&
        (ms_since(LOAD_RELAXED(&step->pair->led_ns), step->now_ns) < LEAD_MS ||
         auto_rate_sees_queue(step->opposite)))
        return true;
    lead(step->pair, step->direction, step->now_ns);
    return false;
}

// The job's downloads use the uplink too. The governor's rate includes that.
static int64_t acknowledgements(const struct step *step)
{
    if (step->direction != UP || !is_busy(step->opposite, step->now_ns))
        return 0;
    return in_range((int64_t)LOAD_RELAXED(&step->opposite->delivered)) / BYTES_PER_ACK_BYTE;
}

// Without the job's own acknowledgements, only the queue's growth tells what got through.
static int64_t delivered_by_slope(const struct observation *seen, int64_t earlier_delay_us)
{
    int64_t slope = (seen->delay_us - earlier_delay_us) / seen->elapsed_ms;
    return thousandths(seen->delivered, 1000 - clamp(slope, -700, 700));
}

// Tokens went unused though TCP had room, and more of them than the next burst makes good.
static bool has_paused(const struct step *step, int64_t taken)
{
    int64_t unused_bytes =
        thousandths(step->given_rate - taken, min_i64(step->elapsed_ms, IDLE_MS));
    return step->direction == UP && step->verdict.unsent == 0 &&
           unused_bytes > thousandths(step->given_rate, PAUSE_MS) + AUTO_TURN_BYTES;
}

static void follow_sample(struct step *step, uint64_t bytes, int64_t taken)
{
    struct governor *governor = &step->governor;
    struct observation seen = observe(step->state, &step->verdict, bytes, step->now_ns);
    if (seen.is_borrowed)
        seen.delivered = delivered_by_slope(&seen, governor->foreign.whole_us);
    seen.delivered = in_range(seen.delivered + acknowledgements(step));
    seen.taken = in_range(taken + acknowledgements(step));
    seen.has_paused = has_paused(step, taken);
    seen.is_download = step->direction == DOWN;
    seen.is_two_way = is_busy(step->opposite, step->now_ns);
    seen.opposite_foreign_us = LOAD_RELAXED(&step->opposite->foreign_us);
    seen.must_wait = must_wait(step);
    // An average over an idle spell is no measure of the link.
    if (seen.elapsed_ms >= IDLE_MS && governor->delivered == 0 && !seen.is_borrowed)
        return;
    if (seen.elapsed_ms >= IDLE_MS)
        seen.delivered = seen.is_borrowed ? seen.taken : governor->delivered;
    bool was_draining = governor->phase == PHASE_DRAINING;
    int64_t last_rate = governor->rate;
    if (governor_step(governor, &step->bounds, &seen))
        paths_rebase(&step->state->paths);
    if (was_draining && governor->phase != PHASE_DRAINING && !seen.must_wait)
        lead(step->pair, step->direction == UP ? DOWN : UP, step->now_ns);
    // One that is finding more than it knew of goes on until it meets a queue.
    else if (!seen.must_wait &&
             governor->rate > max_i64(last_rate, thousandths(governor->peak, 1100)))
        lead(step->pair, step->direction, step->now_ns);
    if (seen.taken >= governor->rate / 2 && step->verdict.reach > REACH_HOST)
        STORE_RELAXED(&step->state->busy_ns, step->now_ns);
    if (log_enabled(LEVEL_DEBUG))
        auto_log_step(step->direction, governor, &seen);
}

static bool is_warning_due(const struct step *step, _Atomic uint32_t *sum_ms, uint32_t due_ms)
{
    return ADD_RELAXED(sum_ms, (uint32_t)min_i64(step->elapsed_ms, 1000)) >= due_ms &&
           !atomic_exchange(&step->state->has_warned, 1);
}

// Only traffic that the rate holds back is worth a warning, which name look-ups are not. Bytes that
// pile up in a TCP socket are waiting for an outage to end.
static void warn(const struct step *step, int64_t taken)
{
    const struct verdict *verdict = &step->verdict;
    if (!verdict->is_fresh && verdict->backlog_change <= 0 && taken >= step->governor.rate / 2 &&
        is_warning_due(step, &step->state->blind_ms, BLIND_MS))
        auto_log_blind(step->direction, (uint64_t)step->governor.rate);
    // A tunnel inside the job reads from loopback what it sends on.
    if (verdict->reach != REACH_HOST || is_busy(step->opposite, step->now_ns))
        STORE_RELAXED(&step->state->local_ms, 0);
    else if (taken >= AUTO_START_RATE && is_warning_due(step, &step->state->local_ms, LOCAL_MS))
        auto_log_local(step->direction, step->bounds.most);
}

static void govern(struct step *step, const struct rate_source *source)
{
    struct auto_rate *state = step->state;
    struct governor *governor = &step->governor;
    uint64_t free_bytes = LOAD_RELAXED(&state->free_bytes);
    paths_discount(&state->paths,
                   free_bytes - atomic_exchange(&state->judged_free_bytes, free_bytes));
    step->verdict = paths_judge(&state->paths, (uint32_t)min_i64(step->elapsed_ms, IDLE_MS));
    const struct verdict *verdict = &step->verdict;
    uint64_t bytes = LOAD_RELAXED(&source->bytes) - free_bytes;
    int64_t taken =
        per_second(bytes - atomic_exchange(&state->claimed_bytes, bytes), step->elapsed_ms);
    ADD_RELAXED(&state->measured_bytes, (uint64_t)(int64_t)verdict->backlog_change);
    if (is_elsewhere(state, verdict) || step->elapsed_ms >= FORGET_MS) {
        governor_restart(governor, &step->bounds);
        STORE_RELAXED(&state->measured_ns, 0); // what moved since then went elsewhere
    }
    governor_confine(governor, &step->bounds);
    if (verdict->is_fresh)
        follow_sample(step, bytes, taken);
    else if (step->direction == DOWN && verdict->backlog_change > 0)
        governor_read_on(governor, &step->bounds, step->elapsed_ms);
    warn(step, taken);
}

// What waits in a socket leaves as fast as TCP likes, so it is paid for first.
static uint64_t rate_for_program(const struct step *step)
{
    int64_t rate = step->governor.rate;
    if (rate == (int64_t)step->bounds.most)
        return (uint64_t)rate;
    int64_t unsent = step->verdict.is_borrowed ? 0 : step->verdict.unsent;
    unsent = max_i64(unsent - thousandths(rate, UNSENT_FREE_MS) - AUTO_TURN_BYTES, 0);
    if (step->governor.flight_bytes > 0)
        unsent = max_i64(unsent, 2 * (step->verdict.unacknowledged - step->governor.flight_bytes));
    int64_t taken = acknowledgements(step) + unsent * 1000 / UNSENT_CLEARED_MS;
    return max_u64((uint64_t)max_i64(rate - taken, rate / 8), step->bounds.least);
}

static void store(const struct step *step)
{
    const struct governor *governor = &step->governor;
    for (size_t i = 0; i < WORDS_IN_USE; i++)
        STORE_RELAXED(&step->pair->governor[step->direction][i], step->words[i]);
    STORE_RELAXED(&step->state->sees_queue, governor_sees_queue(governor));
    STORE_RELAXED(&step->state->foreign_us, (uint32_t)governor->foreign.delay_us);
    STORE_RELAXED(&step->state->delivered, (uint64_t)governor->delivered);
    STORE_RELAXED(&step->state->is_hurried, step->direction == UP &&
                                                governor->phase == PHASE_STARTING &&
                                                governor->phase_ms < HURRIED_MS);
}

void auto_rate_step(struct auto_pair *pair, struct rate_source *source, enum direction direction,
                    int64_t (*read_clock)(void))
{
    struct auto_rate *state = &pair->way[direction];
    // In this order, or a member that was stopped in between would take the claim for damaged.
    int64_t claimed_ns = atomic_load(&state->claimed_ns);
    int64_t now_ns = read_clock();
    int64_t elapsed_ms = ms_since(claimed_ns, now_ns);
    if (elapsed_ms < auto_rate_step_ns(state) / NS_PER_MS ||
        !atomic_compare_exchange_strong(&state->claimed_ns, &claimed_ns, now_ns))
        return;
    // Read first, so that a fixed rate that is set from here on makes the replacement fail.
    uint64_t old_rate = atomic_load(&source->rate);
    if (!atomic_load(&state->is_on))
        return;
    struct step step = {
        .pair = pair,
        .state = state,
        .opposite = &pair->way[direction == UP ? DOWN : UP],
        .direction = direction,
        .now_ns = now_ns,
        .elapsed_ms = elapsed_ms,
        .given_rate = in_range((int64_t)old_rate),
        .bounds = auto_bounds_in_force(auto_rate_bounds(state)),
    };
    for (size_t i = 0; i < WORDS_IN_USE; i++)
        step.words[i] = in_range(LOAD_RELAXED(&pair->governor[direction][i]));
    govern(&step, source);
    // Others have gone on if this member was stopped meanwhile.
    if (LOAD_RELAXED(&state->claimed_ns) != now_ns)
        return;
    store(&step);
    uint64_t rate = rate_for_program(&step);
    if (rate != old_rate)
        rate_source_replace_rate(source, old_rate, rate);
}

struct auto_status auto_rate_status(const struct auto_rate *state, int64_t now_ns)
{
    return (struct auto_status){
        auto_bounds_in_force(auto_rate_bounds(state)),
        ms_since(LOAD_RELAXED(&state->measured_ns), now_ns) < SHOWN_NS / NS_PER_MS,
        (uint64_t)LOAD_RELAXED(&state->paths.delay_us) * 1000,
    };
}

void auto_status_describe(struct auto_status status, struct text *text)
{
    const uint64_t unit_ns = NS_PER_MS / 10;
    text_add(text, status.has_delay ? "delay " : "delay unknown");
    if (status.has_delay)
        text_add_duration(text, status.delay_ns / unit_ns * unit_ns);
}
