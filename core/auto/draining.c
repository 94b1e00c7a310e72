// What the governor does while there seems to be a queue.
#include "core/auto/phases.h"

#define UNMOVED_MS 2500
#define STEADY_MS 11000
#define BRIEF_MS 3000
#define LONG_LAG_MS 300

// In thousandths of the knee or the peak.
#define PULSE_SHARE 890 // the rest is for the acknowledgements of what comes the other way
#define CONTESTED_SHARE 600
#define DRAIN_SHARE_LEAST 300

static void enter(struct governor *governor, enum governor_phase phase)
{
    governor->phase = phase;
    governor->phase_ms = governor->raised_ms = governor->steady_ms = 0;
}

// In a shallow queue a rival loses packets before it has shown much delay, and then backs off. What
// gives it away is a queue at a rate that had none before.
static bool is_contested(const struct governor *governor)
{
    return governor->early_queues >= 2 && governor->knee < thousandths(governor->peak, 880);
}

void draining_begin(struct governor *governor, const struct observation *seen)
{
    governor->before = (struct position){governor->phase,     governor->phase_ms, governor->rate,
                                         governor->delivered, governor->knee,     governor->peak};
    governor->was_waiting = seen->must_wait;
    governor->highest_us = 0;
    foreign_begin_draining(&governor->foreign, seen);
    governor->early_queues =
        link_is_shallow(&governor->link) && is_early(governor) ? governor->early_queues + 1 : 0;
    // The average lags behind a start, and behind windows that have just been widened.
    if (governor->phase == PHASE_STARTING ||
        (seen->is_download && governor->delivered < thousandths(governor->rate, 850)))
        governor->delivered =
            max_i64(governor->delivered, (governor->delivered + seen->delivered) / 2);
    governor->knee = governor->phase == PHASE_STARTING ? GOVERNOR_FIELD_MAX : governor->rate;
    enter(governor, PHASE_DRAINING);
}

// A queue of our own is gone within a few round trips, so one that stays gets ever deeper cuts.
static void cut(struct governor *governor, const struct observation *seen)
{
    governor->highest_us = max_i64(governor->highest_us, seen->delay_us);
    // Above the peak, the link is still being measured.
    governor->knee = governor->knee >= governor->peak
                         ? governor->delivered
                         : min_i64(governor->delivered, governor->knee + governor->knee / 8);
    governor->peak = max_i64(governor->peak, governor->knee);
    int64_t excess_us =
        thousandths(seen->delay_us, 1000 - link_fickleness(&governor->link) * 3 / 4);
    int64_t within_ms = max_i64(2 * lag_ms(seen), 250);
    int64_t overdue_ms = max_i64(governor->phase_ms - 3 * lag_ms(seen), 0);
    int64_t share = (is_contested(governor) ? CONTESTED_SHARE : RETURN_SHARE) -
                    excess_us / within_ms - overdue_ms / 2;
    governor->rate = thousandths(governor->knee, max_i64(share, DRAIN_SHARE_LEAST));
}

// What was delivered meanwhile said nothing about the link.
static void undo_draining(struct governor *governor, int64_t most_rate)
{
    const struct position *before = &governor->before;
    enter(governor, before->phase == PHASE_STARTING ? PHASE_STARTING : PHASE_GROWING);
    governor->phase_ms = before->phase_ms;
    governor->delivered = before->delivered;
    governor->rate = min_i64(before->rate, most_rate);
    governor->knee = before->knee;
    governor->peak = before->peak;
    foreign_end_draining(&governor->foreign, true);
}

// True if the delay has turned out to be the path's own.
static bool try_delay(struct governor *governor, const struct observation *seen, int64_t last_rate)
{
    struct foreign_delay *foreign = &governor->foreign;
    bool is_start = governor->before.phase == PHASE_STARTING;
    int64_t capacity =
        is_start ? governor->peak : max_i64(governor->before.peak, governor->before.delivered);
    // A pulse that made a queue may have met a link that has grown slower.
    int64_t carried =
        foreign->carried > 0 ? clamp(foreign->carried, capacity / 3, capacity) : capacity;
    int64_t pulse_rate = thousandths(carried, PULSE_SHARE);
    if (!is_on_trial(governor))
        governor->dip_knee = governor->knee;
    // The start makes a queue of its own, on top of what else there is.
    int64_t highest_us = governor->highest_us / (is_start ? 2 : 1);
    struct draining draining = {
        .time_ms = governor->phase_ms,
        .rate = last_rate,
        .sending_us = link_sending_us(&governor->link, capacity),
        .is_falling = seen->delay_us <= governor->link.delay_us - CLEAR_US,
        .may_try = may_be_foreign(governor, max_i64(foreign->whole_us, highest_us)) &&
                   !link_is_shallow(&governor->link) && !(seen->is_borrowed && seen->is_download),
        .has_ignored_cut = 2 * governor->before.rate > capacity &&
                           governor->highest_us - seen->delay_us < 2 * CLEAR_US,
        .link = {max_i64(capacity, governor->rate), governor->link.noise_us,
                 .is_capacity_known = governor->knows_capacity},
    };
    if (!foreign_try(foreign, seen, draining)) {
        governor->rate = trial_rate(&foreign->trial, min_i64(pulse_rate, governor->before.rate) / 2,
                                    pulse_rate, governor->rate);
        return false;
    }
    bool is_wary = is_start || foreign_is_long(foreign);
    undo_draining(governor, is_wary ? pulse_rate : thousandths(capacity, RETURN_SHARE));
    if (!foreign_is_long(foreign))
        return false;
    governor->peak = governor->knee = carried;
    governor->rest_ms = foreign->has_settled ? 0 : foreign->excused_ms;
    return foreign->has_settled;
}

// A brief delay that no cut has moved, and that then goes, was somebody's who has finished. If it
// is back at once, it was not.
static bool has_passed_by(const struct governor *governor, const struct observation *seen)
{
    const struct position *before = &governor->before;
    // So low a rate has hardly made it, and the start gets a second chance.
    if (before->phase == PHASE_STARTING)
        return min_i64(before->rate, governor->knee) <= 2 * AUTO_START_RATE &&
               governor->phase_ms < BRIEF_MS && !governor->has_returned &&
               lag_ms(seen) < LONG_LAG_MS;
    return (governor->foreign.has_resisted || governor->was_waiting) &&
           governor->foreign.failures < (governor->highest_us > 2 * FOREIGN_SHORT_US ? 2 : 1) &&
           governor->phase_ms < BRIEF_MS && may_be_foreign(governor, governor->highest_us) &&
           !(governor->has_returned && before->phase_ms < 1000);
}

// One long round trip, which went faster than the cut explains.
static bool was_hiccup(const struct governor *governor, const struct observation *seen,
                       int64_t room_us)
{
    int64_t cut_share = 1000 - 1000 * governor->rate / max_i64(governor->before.rate, 1);
    int64_t cut_ms = max_i64(seen->elapsed_ms - seen->round_trip_us / 2000, 0);
    return governor->phase_ms == seen->elapsed_ms && governor->before.phase != PHASE_STARTING &&
           !link_is_shallow(&governor->link) && !is_fickle(governor) && !seen->is_download &&
           governor->link.delay_us - seen->delay_us > room_us / 2 + max_i64(cut_share, 0) * cut_ms;
}

static void learn_from_knee(struct governor *governor, const struct observation *seen)
{
    struct foreign_delay *foreign = &governor->foreign;
    // A dip has ended it. Near the peak that was more than our own queue needed, and for a queue
    // that keeps coming back it was what a rival needs.
    if (foreign->trial.stage == TRIAL_DIP && !foreign->has_resisted &&
        governor->dip_knee > thousandths(governor->before.peak, 880))
        governor->knee = max_i64(governor->knee, governor->dip_knee);
    else if (foreign->trial.stage == TRIAL_DIP && governor->before.phase_ms < 3 * lag_ms(seen))
        governor->knee = min_i64(governor->knee, governor->rate);
    // A rival that grows slowly takes the link in small steps, each of which could pass for
    // foreign.
    if (governor->knee < thousandths(governor->peak, 750))
        foreign_forget(foreign);
    // One that is still winning its part from another `auto` has not found it yet.
    bool has_gained = governor->knee > thousandths(governor->link.last_capacity, 1025);
    if (governor->phase_ms < BRIEF_MS &&
        link_traits_note_capacity(&governor->link, seen, governor->knee) < 120 && !has_gained &&
        governor->phase_ms < 5 * lag_ms(seen) && governor->before.rate > governor->knee &&
        governor->highest_us < FOREIGN_SHORT_US && !governor->knows_capacity) {
        governor->knows_capacity = true;
        // The start's was a guess, and may have counted bytes that went into a tunnel's buffers.
        if (governor->peak > thousandths(governor->knee, 1500))
            governor->peak = governor->knee;
    }
}

// A queue that was slow to go was somebody else's, and they may only be drawing breath.
static void end_draining(struct governor *governor, const struct observation *seen, int64_t room_us)
{
    // After a pause, a brief queue is the program's own burst.
    bool had_paused = is_fitful(governor) && governor->highest_us < FOREIGN_SHORT_US &&
                      governor->before.phase != PHASE_STARTING && !governor->was_waiting;
    if (!had_paused && was_hiccup(governor, seen, room_us)) {
        undo_draining(governor, GOVERNOR_FIELD_MAX);
        return;
    }
    governor->has_returned = !had_paused && has_passed_by(governor, seen);
    if (governor->has_returned) {
        undo_draining(governor, governor->before.phase == PHASE_STARTING
                                    ? AUTO_START_RATE
                                    : thousandths(governor->before.peak, RETURN_SHARE));
        governor->phase_ms = 0;
        return;
    }
    learn_from_knee(governor, seen);
    bool was_slow = governor->phase_ms > 5 * lag_ms(seen) && !is_fickle(governor);
    // Far below the peak, the rest may have gone to another `auto`, and the peak wins it back.
    bool is_far_below = governor->knee < thousandths(governor->peak, 450);
    if (!was_slow && !is_contested(governor))
        governor->peak -=
            (governor->peak - governor->knee) / (is_far_below && governor->knows_capacity ? 30 : 6);
    governor->rest_ms = is_contested(governor) ? 2500 : was_slow ? 1000 : 0;
    foreign_end_draining(&governor->foreign, governor->rate < thousandths(governor->peak, 750));
    governor->rate =
        thousandths(governor->knee, is_contested(governor) ? CONTESTED_SHARE : RETURN_SHARE);
    enter(governor, PHASE_GROWING);
}

// A slight delay is mostly our own bursts. It is not where it comes on top of a foreign one, or has
// followed the rate in a trial.
static bool is_suspect(const struct governor *governor)
{
    return governor->foreign.delay_us > 0 || governor->foreign.failures > 0;
}

// What no trial can settle, time does. A queue that others keep rises and falls, and even BBR's
// empties every ten seconds. A longer route stays as it is, from the start, however much we cut.
static bool is_new_path(struct governor *governor, const struct observation *seen,
                        int64_t slight_us)
{
    int64_t band_us = 2000 + 4 * governor->link.noise_us + seen->delay_us / 50;
    governor->steady_ms += seen->elapsed_ms;
    if (governor->foreign.trial.stage > TRIAL_DIP || foreign_is_settling(&governor->foreign))
        return false;
    if (distance(seen->delay_us, governor->steady_us) > band_us) {
        governor->steady_us = seen->delay_us;
        governor->steady_ms = 0;
    }
    if (is_on_trial(governor))
        return false;
    if (seen->delay_us <= slight_us && !link_is_shallow(&governor->link))
        return governor->steady_ms >= 3 * lag_ms(seen) && !is_suspect(governor) &&
               !is_fickle(governor);
    bool is_unmoved = 2 * governor->before.rate > governor->before.peak &&
                      governor->foreign.failures == 0 &&
                      governor->phase_ms - governor->steady_ms < 3 * lag_ms(seen);
    return governor->steady_ms >= (is_unmoved ? UNMOVED_MS : STEADY_MS);
}

// A slight delay gets one cut. If that does not remove it, it is no queue.
static bool needs_cut(const struct governor *governor, const struct observation *seen,
                      struct levels levels)
{
    const struct foreign_delay *foreign = &governor->foreign;
    return governor->phase_ms == 0 || seen->delay_us > levels.queued_us ||
           link_is_shallow(&governor->link) || is_on_trial(governor) || foreign_is_long(foreign) ||
           (is_suspect(governor) && governor->phase_ms > 2 * lag_ms(seen));
}

bool draining_check(struct governor *governor, const struct observation *seen, struct levels levels,
                    bool overflows)
{
    bool has_moved = is_new_path(governor, seen, levels.queued_us);
    if (has_moved ||
        (seen->delay_us <= levels.drained_us && !overflows && !foreign_is_long(&governor->foreign)))
        end_draining(governor, seen, levels.room_us);
    return has_moved;
}

bool draining_cut(struct governor *governor, const struct observation *seen, struct levels levels,
                  int64_t last_rate)
{
    if (!needs_cut(governor, seen, levels))
        return false;
    cut(governor, seen);
    return try_delay(governor, seen, last_rate);
}
