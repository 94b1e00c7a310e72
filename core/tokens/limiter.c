#include "core/tokens/limiter.h"

#include "core/tokens/refiller.h"

// The most turns that one slice is cut into. It bounds the work per second, whatever the crowd.
#define TURNS_PER_SLICE_MAX 64
#define TURNS_PER_SLICE_THRONGED 8
#define FULL_PACKETS_CROWD_MAX 8
#define CROWD_MEMORY_NS (250 * NS_PER_MS)
#define EXTRA_LEVEL_MAX 12
#define BUSY_MIN 64
#define BUSY_MAX 1000
#define TURN_PER_BUSY_NS NS_PER_MS

static struct pace pace_of(const struct limiter *limiter)
{
    return (struct pace){LOAD_RELAXED(&limiter->rate), LOAD_RELAXED(&limiter->depth_ns)};
}

static bool is_metered(struct pace pace)
{
    return pace.rate != RATE_UNLIMITED && pace.rate != RATE_PAUSED;
}

static int64_t slice_duration_ns(struct pace pace, struct burst burst)
{
    int64_t burst_ns = burst.bytes || burst.duration_ns ? min_i64(pace.depth_ns, NS_PER_S) : 0;
    return max_i64(SLICE_NS, burst_ns / SLICES_PER_BURST);
}

static uint64_t slice_of(struct pace pace, int64_t duration_ns)
{
    if (!is_metered(pace))
        return pace.rate == RATE_PAUSED ? SMALL_BYTES : SLICE_MAX_BYTES;
    uint64_t least = min_u64(SLICE_WORTHWHILE_BYTES, fixed_multiply(pace.rate, SLICE_MAX_NS).whole);
    uint64_t slice = max_u64(fixed_multiply(pace.rate, (uint64_t)duration_ns).whole, least);
    return max_u64(1, min_u64(slice, SLICE_MAX_BYTES));
}

// How many limits on sockets and peers have had a queue in this second or the last.
static uint32_t count_as_busy(struct limiter *limiter, int64_t now_ns)
{
    struct busy_count *busy_count = &limiter->refiller->busy_count;
    uint32_t second = (uint32_t)(now_ns / NS_PER_S) + 1;
    if (busy_count->second != second)
        *busy_count = (struct busy_count){
            .second = second,
            .last_count = busy_count->second + 1 == second ? busy_count->count : 0};
    busy_count->count += limiter->counted_second != second;
    limiter->counted_second = second;
    return (uint32_t)max_u64(busy_count->count, busy_count->last_count);
}

// Each socket and peer has turns of its own. So that a process has at most about two thousand a
// second, they grow with the number of busy ones, whenever that has doubled or halved.
static void review_long_turns(struct limiter *limiter, int64_t now_ns)
{
    if (!limiter->tally || limiter->tally == limiter || !limiter->token_pool.queue)
        return;
    uint32_t busy = count_as_busy(limiter, now_ns);
    if (busy >= limiter->busy_alike / 2 &&
        busy < max_u64(UINT64_C(2) * limiter->busy_alike, BUSY_MIN))
        return;
    limiter->busy_alike = busy < BUSY_MIN ? 0 : busy;
    ADD_RELAXED(&limiter->generation, UINT32_MAX); // no longer current
}

// The least that its slice should then be, at a metered pace. A burst that the user chose bounds
// it.
static uint64_t long_turns_slice(const struct limiter *limiter, struct pace pace)
{
    struct burst burst = rate_source_burst(limiter->source);
    int64_t duration_ns = min_i64(limiter->busy_alike, BUSY_MAX) * TURN_PER_BUSY_NS;
    if (burst.bytes || burst.duration_ns)
        duration_ns = min_i64(duration_ns, pace.depth_ns / 2);
    return min_u64(fixed_multiply(pace.rate, (uint64_t)duration_ns).whole, SLICE_MAX_BYTES);
}

static int64_t slice_ns(const struct limiter *limiter, struct pace pace)
{
    return limiter->supply.share.job
               ? duration_rounded_up_ns(LOAD_RELAXED(&limiter->slice), pace.rate)
               : 0;
}

static uint64_t tokens_for(struct limiter *limiter, struct pace pace, int64_t duration_ns)
{
    return fraction_add(&limiter->carry, fixed_multiply(pace.rate, (uint64_t)duration_ns));
}

static void read_limit(struct limiter *limiter)
{
    // Acquire, so that the limit read below is no older than the generation.
    uint32_t generation = atomic_load_explicit(&limiter->source->generation, memory_order_acquire);
    struct pace pace = rate_source_pace(limiter->source);
    bool is_auto = LOAD_RELAXED(&limiter->is_auto);
    struct burst burst = rate_source_burst(limiter->source);
    // Auto would take the queue behind a long slice or burst for congestion.
    // A tunnel's clients need more, since the tokens that they give back return to it.
    int64_t auto_burst_ns = (LOAD_RELAXED(&limiter->free_bytes) > 0 ? 3 : 1) * AUTO_BURST_NS;
    if (is_auto && LOAD_RELAXED(&limiter->is_upload) && !burst.bytes && !burst.duration_ns)
        pace.depth_ns = min_i64(pace.depth_ns, auto_burst_ns);
    int64_t duration_ns = is_auto ? SLICE_NS : slice_duration_ns(pace, burst);
    uint64_t slice = max_u64(slice_of(pace, duration_ns), is_auto ? AUTO_TURN_BYTES : 0);
    limiter->recheck_ns = (int32_t)max_i64(RATE_RECHECK_NS, duration_ns + SLICE_NS);
    if (limiter->busy_alike > 0 && is_metered(pace))
        slice = max_u64(slice, long_turns_slice(limiter, pace));
    // However small the burst, a late wake-up may be made good by up to a slice.
    if (is_metered(pace))
        pace.depth_ns = max_i64(pace.depth_ns, duration_rounded_up_ns(slice, pace.rate));
    limiter->voided_ns = LOAD_RELAXED(&limiter->source->voided_ns);
    STORE_RELAXED(&limiter->rate, pace.rate);
    STORE_RELAXED(&limiter->depth_ns, pace.depth_ns);
    STORE_RELAXED(&limiter->slice, slice);
    bucket_resize(&limiter->token_pool.bucket, pace.rate == RATE_PAUSED ? 0 : slice);
    STORE_RELAXED(&limiter->generation, generation);
}

static void start_empty(struct limiter *limiter)
{
    token_pool_init(&limiter->token_pool, 0, 0);
    STORE_RELAXED(&limiter->crowd, 0);
    STORE_RELAXED(&limiter->crowded_until_ns, 0);
    STORE_RELAXED(&limiter->extra_level, 0);
    STORE_RELAXED(&limiter->extra_set_ns, 0);
    STORE_RELAXED(&limiter->carry.billionths, 0);
    limiter->epoch = LOAD_RELAXED(&limiter->refiller->epoch);
    limiter->reserved_ns = limiter->due_ns = limiter->stepped_ns = 0;
    limiter->asked_ns = limiter->wait_ns = limiter->tallied_until_ns = 0;
    limiter->supply.share.asked_ns = 0;
    limiter->busy_alike = limiter->counted_second = 0;
    limiter->step.is_planned = false;
    read_limit(limiter);
}

void limiter_init(struct limiter *limiter, struct rate_source *source, struct refiller *refiller)
{
    limiter->source = source;
    limiter->refiller = refiller;
    // One by one: a call that lost a race with a close may still be reading them.
    STORE_RELAXED(&limiter->supply.spent_until_ns, &source->spent_until_ns);
    STORE_RELAXED(&limiter->supply.find, NULL);
    limiter->supply.share.job = NULL;
    limiter->tally = limiter;
    start_empty(limiter);
}

void limiter_set_auto(struct limiter *limiter, bool is_auto, enum direction direction)
{
    if (LOAD_RELAXED(&limiter->is_auto) == is_auto)
        return;
    STORE_RELAXED(&limiter->is_upload, direction == UP);
    STORE_RELAXED(&limiter->is_auto, is_auto);
    ADD_RELAXED(&limiter->generation, UINT32_MAX); // no longer current
}

bool limiter_is_open(const struct limiter *limiter)
{
    return limiter_is_current(limiter) && LOAD_RELAXED(&limiter->rate) != RATE_PAUSED;
}

// The crowd that went short a moment ago, or 0.
static uint32_t recent_crowd(const struct limiter *limiter, int64_t now_ns)
{
    return now_ns < LOAD_RELAXED(&limiter->crowded_until_ns) ? LOAD_RELAXED(&limiter->peak_crowd)
                                                             : 0;
}

static void note_shortage(struct limiter *limiter, int64_t now_ns)
{
    uint32_t crowd = LOAD_RELAXED(&limiter->crowd);
    if (crowd < 2 || crowd < recent_crowd(limiter, now_ns))
        return;
    STORE_RELAXED(&limiter->peak_crowd, crowd);
    STORE_RELAXED(&limiter->crowded_until_ns, now_ns + CROWD_MEMORY_NS);
}

// Locked. It does not forget flows that are only waiting for a core.
static uint64_t crowd_size(const struct limiter *limiter)
{
    return max_u64(LOAD_RELAXED(&limiter->crowd), recent_crowd(limiter, limiter->refiller->now_ns));
}

// Flows in a crowd take turns through the queue even while it happens to be empty, or the first to
// come back would get all that a late timer or a busy machine left over. But a program that works
// between its calls needs larger turns. So a call may add a part of the unused tokens, which grows
// for as long as they pile up, and shrinks once they are gone.
static uint64_t extra_for_call(struct limiter *limiter, struct pace pace, int64_t now_ns)
{
    pace.depth_ns = min_i64(pace.depth_ns, BURST_DEFAULT_NS);
    int64_t unused_ns = max_i64(supply_slack_ns(&limiter->supply, pace, now_ns), 0);
    uint32_t level = LOAD_RELAXED(&limiter->extra_level);
    if (now_ns - LOAD_RELAXED(&limiter->extra_set_ns) >= SLICE_NS) {
        if (unused_ns > pace.depth_ns / 2)
            level = (uint32_t)min_u64(level + 2, EXTRA_LEVEL_MAX);
        else if (unused_ns < pace.depth_ns / 16 && level > 0)
            level--;
        STORE_RELAXED(&limiter->extra_level, level);
        STORE_RELAXED(&limiter->extra_set_ns, now_ns);
    }
    uint64_t part_ns = level > 0 ? (uint64_t)unused_ns >> (EXTRA_LEVEL_MAX - level) : 0;
    return fixed_multiply(pace.rate, part_ns).whole;
}

static uint64_t draw(struct limiter *limiter, uint64_t least, uint64_t most)
{
    struct pace pace = pace_of(limiter);
    if (!is_metered(pace))
        return pace.rate == RATE_UNLIMITED ? most : 0;
    if (LOAD_RELAXED(&limiter->token_pool.waiters) > 0)
        return 0;
    int64_t now_ns = limiter->refiller->platform->now_ns();
    if (recent_crowd(limiter, now_ns) > 0)
        most = min_u64(most, extra_for_call(limiter, pace, now_ns));
    if (most == 0 || most < least)
        return 0;
    return tokens_for(
        limiter, pace,
        supply_take_ns(&limiter->supply, pace, slice_ns(limiter, pace), now_ns, 0, least, most));
}

uint64_t limiter_take_for_wait(struct limiter *limiter, uint64_t most, int64_t wait_ns)
{
    struct pace pace = pace_of(limiter);
    if (!is_metered(pace))
        return pace.rate == RATE_UNLIMITED ? most : 0;
    if (limiter->token_pool.queue)
        return 0;
    int64_t ahead_ns = max_i64(wait_ns - pace.depth_ns / 2, 0);
    return tokens_for(limiter, pace,
                      supply_take_ns(&limiter->supply, pace, slice_ns(limiter, pace),
                                     limiter->refiller->now_ns, ahead_ns, 1, most));
}

uint64_t limiter_take(struct limiter *limiter, uint64_t least, uint64_t most)
{
    struct bucket *bucket = &limiter->token_pool.bucket;
    if (bucket_balance(bucket) >= least && bucket_take(bucket, most))
        return most;

    // One more slice than is needed, so that the next calls find it in the bucket.
    uint64_t wanted = max_u64(least, most) + LOAD_RELAXED(&limiter->slice);
    uint64_t have = bucket_take_up_to(bucket, wanted);
    have += draw(limiter, least - min_u64(have, least), wanted - have);
    uint64_t taken = have >= least ? min_u64(have, most) : 0;
    limiter_refund(limiter, have - taken);
    return taken;
}

void limiter_pay(struct limiter *limiter, uint64_t tokens)
{
    uint64_t debt = tokens - bucket_take_up_to(&limiter->token_pool.bucket, tokens);
    struct pace pace = pace_of(limiter);
    if (debt == 0 || !is_metered(pace))
        return;
    supply_reserve(&limiter->supply, pace, slice_ns(limiter, pace),
                   limiter->refiller->platform->now_ns(), duration_rounded_up_ns(debt, pace.rate));
}

void limiter_refund(struct limiter *limiter, uint64_t tokens)
{
    limiter_restore(limiter, bucket_put(&limiter->token_pool.bucket, tokens));
}

void limiter_restore(struct limiter *limiter, uint64_t tokens)
{
    struct pace pace = pace_of(limiter);
    if (tokens > 0 && is_metered(pace))
        supply_restore(&limiter->supply, duration_rounded_down_ns(tokens, pace.rate));
}

void limiter_flush(struct limiter *limiter)
{
    limiter_restore(limiter, bucket_take_up_to(&limiter->token_pool.bucket, UINT64_MAX));
}

void limiter_forked(struct limiter *limiter)
{
    bucket_init(&limiter->token_pool.bucket, 0, 0);
    STORE_RELAXED(&limiter->generation, LOAD_RELAXED(&limiter->generation) - 1);
}

static void stop_asking(struct limiter *limiter)
{
    share_withdraw(&limiter->supply.share);
    limiter->asked_ns = 0;
}

void limiter_refresh(struct limiter *limiter)
{
    if (limiter->epoch != LOAD_RELAXED(&limiter->refiller->epoch))
        start_empty(limiter);
    if (limiter_is_current(limiter))
        return;
    int64_t voided_before_ns = limiter->voided_ns;
    read_limit(limiter);
    ADD_RELAXED(&limiter->refiller->changes, 1);
    struct pace pace = pace_of(limiter);
    uint64_t slice = LOAD_RELAXED(&limiter->slice);
    token_pool_trim(&limiter->token_pool, slice);
    bool voided = limiter->voided_ns != voided_before_ns;
    // The source has seen to its own timestamp.
    if (voided && limiter->supply.spent_until_ns != &limiter->source->spent_until_ns)
        spent_forgive(limiter->supply.spent_until_ns, limiter->voided_ns);
    if (!is_metered(pace))
        stop_asking(limiter);
    if (!is_metered(pace) || (voided && limiter->due_ns > limiter->voided_ns))
        limiter->reserved_ns = 0;
    else if (voided)
        limiter->reserved_ns =
            min_i64(limiter->reserved_ns, duration_rounded_up_ns(slice, pace.rate));
}

uint64_t limiter_quantum(const struct limiter *limiter)
{
    uint64_t slice = LOAD_RELAXED(&limiter->slice);
    // A whole number of turns, so that every batch serves equally many flows.
    uint64_t fit = LOAD_RELAXED(&limiter->is_auto) ? slice / AUTO_TURN_BYTES
                                                   : (slice + SMALL_BYTES - 1) / SMALL_BYTES;
    // Each turn of a sender is a packet. In a larger crowd a round of full ones would take too
    // long.
    if (crowd_size(limiter) <= FULL_PACKETS_CROWD_MAX)
        fit = min_u64(fit, slice / SLICE_WORTHWHILE_BYTES);
    uint64_t most = min_u64(fit, refiller_is_thronged(limiter->refiller) ? TURNS_PER_SLICE_THRONGED
                                                                         : TURNS_PER_SLICE_MAX);
    return slice / max_u64(1, min_u64(crowd_size(limiter), most));
}

// A lone flow waits exactly as long as its deficit needs. A crowd is funded a slice at a time: one
// wake-up serves many, and each process that shares the source buys the same amount in its turn.
// Where others come first it reserves nothing, and `due_ns` is when to ask again.
static void reserve(struct limiter *limiter, struct pace pace, uint64_t deficit, int64_t now_ns)
{
    uint64_t slice = LOAD_RELAXED(&limiter->slice);
    uint64_t tokens = crowd_size(limiter) > 1 ? max_u64(deficit, slice) : deficit;
    int64_t duration_ns = duration_rounded_up_ns(tokens, pace.rate);
    if (limiter->asked_ns == 0)
        limiter->asked_ns = now_ns;
    limiter->due_ns = now_ns + supply_ask(&limiter->supply, pace, now_ns, duration_ns);
    if (limiter->due_ns > now_ns)
        return;
    limiter->reserved_ns = duration_ns;
    limiter->due_ns =
        supply_reserve(&limiter->supply, pace, slice_ns(limiter, pace), now_ns, duration_ns);
    limiter->wait_ns = max_i64(limiter->due_ns, now_ns) - limiter->asked_ns;
    limiter->asked_ns = 0;
}

// The queue is empty: keep no more than a lone flow's fast path can use.
static void come_to_rest(struct limiter *limiter)
{
    if (limiter->reserved_ns)
        supply_restore(&limiter->supply, limiter->reserved_ns);
    limiter->reserved_ns = 0;
    stop_asking(limiter);
    limiter_restore(limiter, limiter->token_pool.spilled);
    limiter->token_pool.spilled = 0;
    if (crowd_size(limiter) > 1)
        limiter_flush(limiter);
}

static int64_t feed(struct limiter *limiter, struct pace pace, int64_t now_ns)
{
    // Whoever was just funded will probably ask for as much again. Expecting that saves waking the
    // refiller to tell it.
    int64_t expected_ns = NEVER_NS;
    for (;;) {
        uint64_t tokens = 0;
        if (limiter->reserved_ns && limiter->due_ns <= now_ns) {
            tokens = tokens_for(limiter, pace, limiter->reserved_ns);
            expected_ns = limiter->due_ns + limiter->reserved_ns;
            limiter->reserved_ns = 0;
        }
        uint64_t deficit = token_pool_refill(&limiter->token_pool, tokens);
        if (deficit == 0) {
            come_to_rest(limiter);
            return expected_ns > now_ns ? expected_ns : NEVER_NS;
        }
        if (!limiter->reserved_ns)
            reserve(limiter, pace, deficit, now_ns);
        if (limiter->due_ns > now_ns)
            return limiter->due_ns;
    }
}

static void count_waited(const struct limiter *limiter, int64_t now_ns)
{
    struct limiter *tally = limiter->tally;
    if (limiter->stepped_ns == 0 || !tally)
        return;
    int64_t from_ns = max_i64(limiter->stepped_ns, tally->tallied_until_ns);
    if (now_ns <= from_ns)
        return;
    ADD_RELAXED(&tally->source->waited_ns, (uint64_t)(now_ns - from_ns));
    tally->tallied_until_ns = now_ns;
}

int64_t limiter_wait_ns(const struct limiter *limiter)
{
    uint64_t queued = limiter->token_pool.enqueued - limiter->token_pool.dequeued;
    return min_i64(limiter->wait_ns, NS_PER_S) *
           (int64_t)(1 + min_u64(queued / LOAD_RELAXED(&limiter->slice), UINT16_MAX));
}

int64_t limiter_step(struct limiter *limiter, int64_t now_ns)
{
    review_long_turns(limiter, now_ns);
    limiter_refresh(limiter);
    count_waited(limiter, now_ns);

    struct pace pace = pace_of(limiter);
    int64_t next_ns = NEVER_NS;
    if (is_metered(pace)) {
        next_ns = feed(limiter, pace, now_ns);
    } else if (pace.rate == RATE_UNLIMITED) {
        while (token_pool_refill(&limiter->token_pool, SLICE_MAX_BYTES) > 0)
            ;
        limiter->token_pool.spilled = 0;
    }
    if (limiter->token_pool.queue)
        note_shortage(limiter, now_ns);
    limiter->stepped_ns = limiter->token_pool.queue ? now_ns : 0;
    return limiter->token_pool.queue ? min_i64(next_ns, now_ns + limiter->recheck_ns) : next_ns;
}

int64_t limiter_estimate_ns(const struct limiter *limiter, uint64_t position)
{
    struct pace pace = pace_of(limiter);
    if (!is_metered(pace) || (!limiter->reserved_ns && !limiter->asked_ns))
        return limiter->step.when_ns;
    uint64_t coming = limiter->token_pool.dequeued + limiter->token_pool.saved +
                      fixed_multiply(pace.rate, (uint64_t)limiter->reserved_ns).whole;
    uint64_t lacking = position - min_u64(position, coming);
    if (!limiter->reserved_ns)
        lacking -= min_u64(lacking, LOAD_RELAXED(&limiter->slice)); // the next try may bring that
    return limiter->due_ns + duration_rounded_down_ns(lacking, pace.rate);
}

void limiter_destroy(struct limiter *limiter)
{
    if (limiter->epoch != LOAD_RELAXED(&limiter->refiller->epoch))
        start_empty(limiter);
    token_pool_refill(&limiter->token_pool, 0);
    come_to_rest(limiter);
    limiter_flush(limiter);
    token_pool_close(&limiter->token_pool);
    refiller_plan(limiter->refiller, limiter, NEVER_NS);
}
