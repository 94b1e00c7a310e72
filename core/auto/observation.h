// What `auto` goes by at each step, and the arithmetic that its parts share.
#ifndef CORE_AUTO_OBSERVATION_H
#define CORE_AUTO_OBSERVATION_H

#include "core/base/base.h"
#include "core/base/limit.h"

// No field of an observation, or of the state that it moves, is negative or above this.
#define GOVERNOR_FIELD_MAX ((int64_t)RATE_MAX)

#define AUTO_START_RATE (64 * 1024)

// From a change in the queue to the step that sees it, besides the round trip.
#define STEP_LAG_MS 75

// What the job's connections have shown since the last step.
struct observation {
    int64_t elapsed_ms;
    int64_t delivered; // bytes a second
    int64_t taken;     // by the program, also a second
    int64_t round_trip_us;
    int64_t delay_us; // the part of it that may have been spent in a queue
    bool has_loss;
    bool is_pressing; // those that were measured would use a higher rate
    bool is_download; // so a window holds it, which follows the rate late
    bool is_borrowed; // the round trip is that of a connection outside the job
    bool has_backlog; // bytes wait to be sent, so the rate does not decide what is
    bool has_paused;  // an upload's program had nothing to send for a part of the step
    bool is_two_way;  // the job also fills the other direction
    bool must_wait;   // it is the other direction's turn to look for more

    int64_t opposite_foreign_us; // the delay that the other direction takes for foreign
};

// From a change of the rate to the step that sees its effect.
static inline int64_t lag_ms(const struct observation *seen)
{
    return max_i64(seen->round_trip_us - seen->delay_us, 0) / 1000 + STEP_LAG_MS;
}

static inline int64_t turn_us(int64_t rate)
{
    return AUTO_TURN_BYTES * INT64_C(1000000) / max_i64(rate, AUTO_START_RATE);
}

static inline int64_t clamp(int64_t value, int64_t least, int64_t most)
{
    return max_i64(least, min_i64(value, most));
}

static inline int64_t distance(int64_t a, int64_t b)
{
    return a > b ? a - b : b - a;
}

static inline int64_t thousandths(int64_t value, int64_t share)
{
    return value * share / 1000;
}

// One step of an average over about `span_ms`.
static inline int64_t approach(int64_t value, int64_t goal, int64_t elapsed_ms, int64_t span_ms)
{
    return value + (goal - value) * elapsed_ms / (span_ms + elapsed_ms);
}

#endif
