#include "core/auto/trial.h"

#define DIP_MS 90
#define PULSE_MS 140
#define WINDOW_LAG_MS 120
#define AVERAGING_MS 40 // a step's round trip is of packets that left over about so long
#define TRIAL_MOST_MS 5000
#define FLAT_US 3000
#define WINDOW_BURST_US 8000 // a window that is widened is filled at once

// In thousandths. A delay that rises faster is a slow start's or an outage's, and hides any answer.
#define SLOPE_MOST 170
#define SLOPE_LEAST (-40)
#define TREND_MOST 100

// In thousandths of the effect that a pulse should have. Averaging hides up to half of it.
#define EFFECT_SHARE 300
#define EFFECT_SHARE_ROUTINE 500

void trial_begin(struct trial *trial, bool is_routine)
{
    *trial = (struct trial){.stage = TRIAL_DIP, .is_routine = is_routine};
}

static int64_t window_lag_ms(const struct observation *seen)
{
    return seen->is_download ? WINDOW_LAG_MS : 0;
}

static void begin_pulse(struct trial *trial)
{
    trial->stage = TRIAL_PULSE;
    trial->pulse_ms = trial->now_ms;
}

// While the delay falls, the cut may be all that is needed.
static enum finding watch_dip(struct trial *trial, const struct observation *seen, int64_t step_us,
                              const struct trial_link *link)
{
    int64_t span_ms = trial->turn.sent_ms - trial->first.sent_ms;
    int64_t rise_us = trial->turn.delay_us - trial->first.delay_us;
    int64_t band_us = 2000 + 2 * link->noise_us;
    if (rise_us < SLOPE_LEAST * span_ms - band_us || rise_us > SLOPE_MOST * span_ms + band_us ||
        step_us > SLOPE_MOST * seen->elapsed_ms + band_us) {
        trial->bytes = trial->turn.bytes = 0;
        trial->first = trial->turn;
    } else if (span_ms >= DIP_MS + window_lag_ms(seen)) {
        if (link->is_dip_enough && trial->highest_us - trial->lowest_us <= FLAT_US + link->noise_us)
            return FINDING_FOREIGN;
        begin_pulse(trial);
    }
    return FINDING_NOT_YET;
}

// The dip's trend goes on through the pulse, but for the pulse's effect.
static void watch_pulse(struct trial *trial, struct trial_mark now)
{
    const struct trial_mark *first = &trial->first, *turn = &trial->turn;
    int64_t slope =
        (turn->delay_us - first->delay_us) / max_i64(turn->sent_ms - first->sent_ms, DIP_MS);
    int64_t trend_us =
        clamp(slope, -1000, TREND_MOST) * clamp(now.sent_ms - turn->sent_ms, 0, TRIAL_MOST_MS);
    int64_t rise_us = now.delay_us - turn->delay_us;
    trial->above_us = max_i64(trial->above_us, rise_us - trend_us);
    trial->below_us = max_i64(trial->below_us, min_i64(trend_us, 0) - rise_us);
}

// By how much the pulse would have lengthened a queue. A congestion window may have held it back.
static int64_t effect_us(const struct trial *trial, const struct observation *seen, int64_t dip_ms,
                         int64_t capacity)
{
    int64_t pulse_ms = PULSE_MS + window_lag_ms(seen);
    int64_t sent_ms = trial->now_ms - seen->round_trip_us / 1000;
    int64_t since_ms =
        seen->is_download ? pulse_ms : clamp(sent_ms - trial->turn.sent_ms, pulse_ms, 2 * pulse_ms);
    int64_t more_bytes = thousandths(trial->pulse_rate - trial->dip_rate, pulse_ms);
    if (!seen->is_borrowed)
        more_bytes = min_i64(more_bytes, trial->bytes - trial->turn.bytes -
                                             trial->turn.bytes * since_ms / dip_ms);
    int64_t effect_ms = clamp(1000 * more_bytes / max_i64(capacity, 1), 0, pulse_ms);
    // After a round trip, a rival's window has made room.
    return effect_ms * min_i64(seen->round_trip_us / pulse_ms, 1000);
}

static enum finding judge(const struct trial *trial, const struct observation *seen,
                          const struct trial_link *link)
{
    int64_t dip_ms = trial->turn.sent_ms - trial->first.sent_ms;
    if (trial->marks < 2 || dip_ms < DIP_MS / 2)
        return FINDING_UNCLEAR;
    int64_t expected_us = effect_us(trial, seen, dip_ms, link->capacity);
    int64_t allowed_us =
        thousandths(expected_us, trial->is_routine ? EFFECT_SHARE_ROUTINE : EFFECT_SHARE);
    if (!link->is_capacity_known)
        allowed_us = min_i64(allowed_us, FLAT_US + 2 * link->noise_us);
    if (trial->above_us >= max_i64(allowed_us, seen->is_download ? WINDOW_BURST_US : FLAT_US))
        return FINDING_FOLLOWS;
    if (expected_us < 2 * (FLAT_US + link->noise_us))
        return FINDING_UNCLEAR;
    return trial->below_us >= thousandths(expected_us, EFFECT_SHARE) ? FINDING_SPOILT
                                                                     : FINDING_FOREIGN;
}

static enum finding advance(struct trial *trial, const struct observation *seen,
                            const struct trial_link *link)
{
    int64_t sent_ms = trial->now_ms - seen->round_trip_us / 1000;
    int64_t pulse_end_ms = trial->pulse_ms + PULSE_MS + window_lag_ms(seen);
    if (trial->stage == TRIAL_PULSE && trial->now_ms >= pulse_end_ms)
        trial->stage = TRIAL_WAIT;
    if (trial->stage == TRIAL_DIP && trial->is_routine && trial->now_ms >= PULSE_MS)
        begin_pulse(trial);
    if (sent_ms < 0)
        return FINDING_NOT_YET;
    // A full queue cannot grow.
    if (seen->has_loss)
        return FINDING_FOLLOWS;
    if (trial->marks == 0) {
        trial->first = (struct trial_mark){sent_ms, seen->delay_us, 0};
        trial->marks = 1;
        return FINDING_NOT_YET;
    }
    trial->bytes += thousandths(seen->delivered, seen->elapsed_ms);
    struct trial_mark now = {sent_ms, seen->delay_us, trial->bytes};
    if (trial->stage == TRIAL_DIP || sent_ms <= trial->pulse_ms + AVERAGING_MS / 2) {
        int64_t step_us =
            distance(now.delay_us, (trial->marks == 2 ? trial->turn : trial->first).delay_us);
        trial->turn = now;
        trial->marks = 2;
        return trial->stage == TRIAL_DIP && !trial->is_routine
                   ? watch_dip(trial, seen, step_us, link)
                   : FINDING_NOT_YET;
    }
    trial->most_delivered = max_i64(trial->most_delivered, seen->delivered);
    watch_pulse(trial, now);
    bool is_over = sent_ms >= pulse_end_ms + max_i64(AVERAGING_MS, seen->elapsed_ms - 10);
    return is_over ? judge(trial, seen, link) : FINDING_NOT_YET;
}

enum finding trial_step(struct trial *trial, const struct observation *seen, int64_t rate,
                        const struct trial_link *link)
{
    trial->lowest_us = trial->now_ms ? min_i64(trial->lowest_us, seen->delay_us) : seen->delay_us;
    trial->highest_us = max_i64(trial->highest_us, seen->delay_us);
    trial->now_ms += seen->elapsed_ms;
    // Without its own acknowledgements, a job knows only what it has handed over.
    bool is_unsent = seen->is_borrowed && (seen->has_backlog || seen->taken < rate / 2);
    if (trial->stage == TRIAL_DIP)
        trial->dip_rate = rate;
    else if (trial->stage == TRIAL_PULSE)
        trial->pulse_rate = is_unsent ? 0 : rate;
    enum finding finding =
        trial->now_ms > TRIAL_MOST_MS ? FINDING_UNCLEAR : advance(trial, seen, link);
    if (finding != FINDING_NOT_YET)
        trial->stage = TRIAL_NONE;
    return finding;
}

int64_t trial_rate(const struct trial *trial, int64_t dip_rate, int64_t pulse_rate, int64_t rate)
{
    switch (trial->stage) {
    case TRIAL_DIP:
        return min_i64(rate, dip_rate);
    case TRIAL_PULSE:
        return pulse_rate;
    case TRIAL_WAIT:
        // Steps are made only as bytes move.
        return trial->is_routine ? pulse_rate : max_i64(rate, pulse_rate / 5);
    default:
        return rate;
    }
}
