// What the governor does while there is no queue.
#include "core/auto/phases.h"

#define LONG_START_MS 2000

// In thousandths: of what is delivered, and of the rate each second.
#define FICKLE_GAIN 900
#define RIDE_LEAST 700
#define GROWTH_NEAR_KNEE 50
#define GROWTH_MOST 2500
#define GROWTH_AT_START 6500

// So little of the link that a rival who comes back will not miss it.
static bool is_negligible(const struct governor *governor)
{
    return governor->rate < governor->peak / 64;
}

// While a turn is sent in no time and nothing jitters, the link is far faster than the rate, and
// the first queue will stand out at once.
static int64_t growth_at_start(const struct governor *governor, const struct observation *seen,
                               int64_t usual)
{
    if (governor->wobble_us >= CLEAR_US || seen->delay_us >= CLEAR_US || seen->is_borrowed)
        return usual;
    return clamp(GROWTH_AT_START * 80 / (lag_ms(seen) - STEP_LAG_MS / 2), usual, GROWTH_AT_START);
}

// Slow where a queue is expected, since all that is sent too fast for a round trip ends up in it.
// Ever faster when none comes.
static int64_t growth(struct governor *governor, const struct observation *seen)
{
    int64_t fastest = min_i64(400000 / lag_ms(seen), GROWTH_MOST);
    if (governor->phase == PHASE_STARTING)
        return growth_at_start(governor, seen, fastest);
    if (is_negligible(governor))
        return fastest;
    int64_t slowest = clamp(GROWTH_NEAR_KNEE * governor->peak / governor->rate, GROWTH_NEAR_KNEE,
                            4 * GROWTH_NEAR_KNEE);
    // A knee that was met only once may have been a rise of the route.
    bool is_doubted =
        !governor->knows_capacity && may_be_foreign(governor, governor->link.depth_us / 3);
    int64_t overdue_ms = is_doubted ? 2 * max_i64(governor->phase_ms - 500, 0)
                                    : max_i64(governor->phase_ms - 1500, 0);
    if (governor->rate >= thousandths(governor->peak, RETURN_SHARE))
        return min_i64(slowest + overdue_ms * 3 / 10, fastest);
    int64_t gap = 1000 - governor->rate * 1000 / governor->peak;
    int64_t toward_peak = min_i64(thousandths(fastest, 2 * gap), fastest);
    if (gap < 100)
        governor->phase_ms = min_i64(governor->phase_ms, 1200);
    return clamp(max_i64(governor->phase_ms - 1000, 0) * 3, slowest, max_i64(toward_peak, slowest));
}

// What is delivered lags behind a rate that grows fast. Up to the peak it is enough that the
// program takes the rate, as when it reads what has piled up.
static bool is_used(const struct governor *governor, const struct observation *seen)
{
    int64_t delivered = max_i64(governor->delivered, seen->delivered);
    if (governor->rate < thousandths(governor->peak, RETURN_SHARE))
        return max_i64(delivered, seen->taken) >= governor->rate / 2;
    if (governor->phase != PHASE_STARTING)
        return delivered >= thousandths(governor->rate, 700);
    return delivered >= governor->rate / 2 &&
           (seen->is_download || governor->delivered >= governor->rate / 4 ||
            governor->rate <= 2 * AUTO_START_RATE);
}

// A program that pauses between small files meets no queue for a while even at too high a rate.
static bool is_pausing(const struct governor *governor, const struct observation *seen)
{
    return seen->has_paused && governor->phase == PHASE_GROWING &&
           governor->rate > thousandths(governor->peak, RETURN_SHARE);
}

static void grow(struct governor *governor, const struct observation *seen)
{
    governor->rest_ms = max_i64(governor->rest_ms - seen->elapsed_ms, 0);
    if (governor->rest_ms > 0 && !is_negligible(governor))
        return;
    if (seen->must_wait && governor->rate >= thousandths(governor->peak, 900)) {
        governor->phase_ms -= seen->elapsed_ms;
        return;
    }
    // A rise that is being excused must not be of our making.
    if (governor->foreign.excused_ms > 0 && governor->foreign.is_climbing)
        return;
    // A rate that is not being used has not been tried.
    if (!seen->is_pressing || !is_used(governor, seen))
        return;
    if (is_pausing(governor, seen)) {
        governor->phase_ms = max_i64(governor->phase_ms - 2 * seen->elapsed_ms, 0);
        return;
    }
    int64_t share = thousandths(growth(governor, seen), min_i64(seen->elapsed_ms, 200));
    governor->rate += thousandths(governor->rate, max_i64(share, 1));
    if (governor->delivered > thousandths(governor->peak, 1300))
        governor->knows_capacity = false;
}

// Where the capacity never rests there is no knee to return to. The rate is what is being
// delivered, and more or less of it as the queue is shorter or longer than it should be.
static void ride(struct governor *governor, const struct observation *seen, struct levels levels)
{
    int64_t share =
        1000 + FICKLE_GAIN * (levels.drained_us - seen->delay_us) / max_i64(levels.drained_us, 1);
    int64_t rate = thousandths(governor->delivered, max_i64(share, RIDE_LEAST));
    if (seen->is_pressing && (rate > governor->rate || seen->delay_us > levels.drained_us / 4 ||
                              seen->taken > governor->rate / 2))
        governor->rate = rate;
}

void growing_step(struct governor *governor, const struct observation *seen, struct levels levels)
{
    if (is_fickle(governor) && governor->phase == PHASE_GROWING)
        ride(governor, seen, levels);
    else if (seen->delay_us <= levels.drained_us || governor->phase == PHASE_STARTING)
        grow(governor, seen);
}

// A queue of our own never falls while the rate grows, so a fall shows how much is jitter. A
// download's first windows make a queue by themselves, and later ones keep it from growing.
static bool ends_the_start(const struct governor *governor, const struct observation *seen,
                           struct levels levels)
{
    int64_t allowed_us = 5 * levels.room_us;
    if (!seen->is_download)
        allowed_us = min_i64(allowed_us, levels.room_us / 2 + 4 * governor->wobble_us);
    return seen->delay_us > levels.drained_us + allowed_us ||
           (governor->raised_ms > 4 * lag_ms(seen) && !is_used(governor, seen));
}

bool growing_meets_a_queue(struct governor *governor, const struct observation *seen,
                           struct levels levels)
{
    governor->raised_ms =
        seen->delay_us > levels.drained_us ? governor->raised_ms + seen->elapsed_ms : 0;
    // The other direction gets the time to clear it.
    if (seen->must_wait && governor->raised_ms < 4 * lag_ms(seen) &&
        seen->delay_us < levels.drained_us + 8 * levels.room_us)
        return false;
    // Where no queue of our own is expected, one long round trip may be a hiccup.
    int64_t lasting_us = min_i64(seen->delay_us, governor->link.delay_us);
    // A program that pauses between small files never keeps a queue up, and would start for ever.
    if (governor->phase == PHASE_STARTING && governor->phase_ms > LONG_START_MS &&
        !seen->is_download && governor->rate > 2 * governor->delivered &&
        governor->rate > 4 * AUTO_START_RATE)
        return seen->delay_us > levels.queued_us + levels.room_us;
    if (governor->phase == PHASE_STARTING)
        return lasting_us > levels.drained_us && ends_the_start(governor, seen, levels);
    return (is_early(governor) ? lasting_us : seen->delay_us) > levels.queued_us ||
           governor->raised_ms > 2 * lag_ms(seen) + seen->elapsed_ms;
}

// The first windows of a few connections, or those of a pulse, hold many seconds of a low rate.
// They have crossed the link already, and nothing more is learnt until they have been read.
void governor_read_on(struct governor *governor, const struct auto_bounds *bounds,
                      int64_t elapsed_ms)
{
    if (governor->phase == PHASE_STARTING || governor->rate < governor->peak / 16)
        governor->rate +=
            thousandths(governor->rate, thousandths(GROWTH_MOST, min_i64(elapsed_ms, 200)));
    governor_confine(governor, bounds);
}
