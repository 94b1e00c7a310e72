#include "core/auto/foreign_delay.h"

#define RESTLESS_MEMORY_MS 120000
#define EXCUSE_MS 1200
#define EXCUSED_SLOPE 150 // in thousandths
#define CLIMB_LEAST_US 2000
#define SAME_US 5000
#define RELAPSE_WAIT_MS 300
#define SPOILT_MOST_MS 3000
#define PEACE_FROM_MS 1900
#define RIVAL_WAIT_MS 5000

void foreign_forget(struct foreign_delay *foreign)
{
    foreign->delay_us = foreign->excused_ms = 0;
}

void foreign_note_rival(struct foreign_delay *foreign)
{
    foreign_forget(foreign);
    foreign->restless_us = 0;
    foreign->trial.stage = TRIAL_NONE;
    foreign->failures = max_i64(foreign->failures, 2);
    foreign->found_us = 0;
    foreign->rival_ms = RIVAL_WAIT_MS;
}

// A rise that comes just after the rate has gone back up may well be its effect.
static bool is_relapse(const struct foreign_delay *foreign, const struct observation *seen)
{
    return foreign->since_ms < min_i64(3 * lag_ms(seen), EXCUSE_MS);
}

static void follow_rise(struct foreign_delay *foreign, const struct observation *seen,
                        int64_t beyond_us, int64_t jump_us, int64_t room_us)
{
    if (jump_us > room_us && beyond_us <= foreign->restless_us && !is_relapse(foreign, seen)) {
        foreign->delay_us = clamp(beyond_us, foreign->delay_us, foreign->delay_us + jump_us);
    } else if (foreign->excused_ms > 0 && beyond_us > foreign->delay_us + room_us / 2) {
        foreign->delay_us =
            min_i64(beyond_us, foreign->delay_us + EXCUSED_SLOPE * seen->elapsed_ms);
    }
}

int64_t foreign_discount(struct foreign_delay *foreign, const struct observation *seen,
                         bool is_draining, int64_t sending_us, int64_t room_us)
{
    int64_t whole_us = seen->delay_us;
    int64_t jump_us = whole_us - min_i64(foreign->whole_us, foreign->earlier_whole_us);
    foreign->restless_us = approach(foreign->restless_us, 0, seen->elapsed_ms, RESTLESS_MEMORY_MS);
    foreign->since_ms += seen->elapsed_ms;
    foreign->is_climbing = jump_us > CLIMB_LEAST_US;
    foreign->excused_ms = max_i64(foreign->excused_ms - seen->elapsed_ms, 0);
    foreign->rival_ms = max_i64(foreign->rival_ms - seen->elapsed_ms, 0);
    if (!is_draining)
        follow_rise(foreign, seen, max_i64(whole_us - sending_us, 0), jump_us, room_us);
    // One round trip may be measured too short, so it takes two to lower it.
    foreign->delay_us =
        clamp(max_i64(whole_us, foreign->whole_us) - sending_us, 0, foreign->delay_us);
    foreign->earlier_whole_us = foreign->whole_us;
    foreign->whole_us = whole_us;
    return max_i64(whole_us - foreign->delay_us, 0);
}

bool foreign_is_stale(const struct foreign_delay *foreign)
{
    return foreign_is_long(foreign) && foreign->since_ms > EXCUSE_MS;
}

bool foreign_is_settling(const struct foreign_delay *foreign)
{
    return foreign->rival_ms > RIVAL_WAIT_MS - 1000;
}

void foreign_begin_draining(struct foreign_delay *foreign, const struct observation *seen)
{
    foreign->failures = foreign->delay_us > 0 && is_relapse(foreign, seen);
    foreign->next_trial_ms = foreign->failures * RELAPSE_WAIT_MS;
    if (foreign->rival_ms > 0)
        foreign->failures = 2;
    foreign->successes = foreign->carried = 0;
    foreign->has_resisted = false;
}

void foreign_end_draining(struct foreign_delay *foreign, bool was_deep)
{
    foreign->trial.stage = TRIAL_NONE;
    if (was_deep)
        foreign->since_ms = 0;
}

// The first cut should have shown by now.
static bool resists(const struct observation *seen, const struct draining *draining)
{
    return draining->time_ms >= lag_ms(seen) + min_i64(seen->delay_us / 1000, 50) &&
           !draining->is_falling;
}

static void begin_trial(struct foreign_delay *foreign, const struct observation *seen,
                        const struct draining *draining)
{
    bool is_routine = foreign_is_long(foreign) && foreign->failures == 0 && !seen->is_download;
    if (!draining->may_try || foreign->rival_ms > 0 || draining->time_ms < foreign->next_trial_ms) {
        if (foreign_is_long(foreign))
            foreign->delay_us = 0;
    } else if (is_routine || resists(seen, draining)) {
        trial_begin(&foreign->trial, is_routine);
    }
}

static bool was_even(const struct trial *trial)
{
    return trial->highest_us - trial->lowest_us < SAME_US;
}

static void take_for_foreign(struct foreign_delay *foreign, const struct observation *seen,
                             const struct draining *draining)
{
    foreign->has_settled = distance(foreign->whole_us, foreign->found_us) < SAME_US ||
                           (foreign->failures == 0 && was_even(&foreign->trial));
    foreign->found_us = foreign->whole_us;
    foreign->delay_us = max_i64(foreign->whole_us - draining->sending_us, 0);
    // A delay that the job's other direction does not disown too may be that one's queue.
    bool is_of_path = !seen->is_two_way || 2 * seen->opposite_foreign_us >= foreign->delay_us;
    if (!foreign_is_long(foreign) && is_of_path)
        foreign->restless_us =
            clamp(foreign->delay_us * 3 / 2, foreign->restless_us, FOREIGN_SHORT_US);
    // A window keeps a rival's queue from rising fast, so there a slow rise proves nothing.
    // Nor is one to be expected of a short delay that was even.
    bool may_rise = !seen->is_download && (foreign_is_long(foreign) || !was_even(&foreign->trial));
    foreign->excused_ms = draining->link.is_capacity_known && may_rise ? EXCUSE_MS : 0;
}

// One trial may fail by chance. After two, each further one costs a rival something, so they grow
// rare.
static void note_failure(struct foreign_delay *foreign, const struct observation *seen,
                         int64_t time_ms, enum finding finding)
{
    foreign->successes = 0;
    if (finding == FINDING_FOLLOWS && foreign->trial.lowest_us > FOREIGN_SHORT_US)
        foreign->carried = foreign->trial.most_delivered;
    foreign->failures++;
    if (foreign->failures == 1) {
        foreign->next_trial_ms = time_ms + 2 * lag_ms(seen);
        if (foreign_is_long(foreign))
            foreign_forget(foreign);
        return;
    }
    foreign_forget(foreign);
    foreign->restless_us = 0;
    if (finding == FINDING_FOLLOWS)
        foreign_note_rival(foreign);
    foreign->next_trial_ms = 3 * time_ms;
}

bool foreign_try(struct foreign_delay *foreign, const struct observation *seen,
                 struct draining draining)
{
    struct trial *trial = &foreign->trial;
    // A rival is left in peace while it takes over.
    if (draining.time_ms >= PEACE_FROM_MS && draining.time_ms < RIVAL_WAIT_MS &&
        trial->stage <= TRIAL_DIP && !foreign_is_long(foreign)) {
        trial->stage = TRIAL_NONE;
        return false;
    }
    if (trial->stage == TRIAL_NONE) {
        begin_trial(foreign, seen, &draining);
        return false;
    }
    struct observation whole = *seen;
    whole.delay_us = foreign->whole_us;
    draining.link.is_dip_enough =
        foreign->failures == 0 && draining.has_ignored_cut && foreign->whole_us < FOREIGN_SHORT_US;
    enum finding finding = trial_step(trial, &whole, draining.rate, &draining.link);
    if (trial->marks == 2 ? !draining.is_falling
                          : trial->marks == 1 && foreign->whole_us > foreign->earlier_whole_us)
        foreign->has_resisted = true;
    if (finding == FINDING_NOT_YET)
        return false;
    if (finding == FINDING_FOREIGN) {
        // Against a trial that failed, it takes two, or one that leaves no doubt of a short delay.
        bool is_plain = was_even(trial) && foreign->whole_us < FOREIGN_SHORT_US;
        if (foreign->failures > 0 && !is_plain && foreign->successes++ == 0)
            return false;
        take_for_foreign(foreign, seen, &draining);
        return true;
    }
    // A queue on the way back that is full rises and falls by itself.
    bool was_first = trial->now_ms == draining.time_ms;
    bool is_retried =
        finding == FINDING_SPOILT || (trial->is_routine && was_first && foreign_is_long(foreign));
    if (is_retried && foreign->failures == 0 && draining.time_ms < SPOILT_MOST_MS)
        trial_begin(trial, trial->is_routine);
    else
        note_failure(foreign, seen, draining.time_ms, finding);
    return false;
}
