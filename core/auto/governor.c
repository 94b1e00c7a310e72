#include "core/auto/governor.h"

#define DELAY_MAX_US 10000000
#define SMOOTHING_MS 200
#define UNMOVED_MS 2500
#define STEADY_MS 11000
#define LONG_START_MS 2000
#define BRIEF_MS 3000
#define PEAK_MEMORY_MS 120000
#define LONG_LAG_MS 300
#define CLEAR_US 2000

// On a link whose capacity swings, only a standing queue shows that there is more, and uses it.
#define FICKLE 300
#define FICKLE_GAIN 900
#define FLIGHT_LEAST_BYTES (4 * AUTO_TURN_BYTES)
#define RIDE_LEAST 700
#define FICKLE_ROOM_TIMES 20
#define FICKLE_ROOM_MOST_US 140000

// In thousandths: of the knee or the peak, and of the rate each second.
#define RETURN_SHARE 960
#define PULSE_SHARE 890   // the rest is for the acknowledgements of what comes the other way
#define COMPANY_SHARE 850 // any delay of those would end a neighbour's slow start early
#define CONTESTED_SHARE 600
#define DRAIN_SHARE_LEAST 300
#define GROWTH_NEAR_KNEE 50
#define GROWTH_MOST 2500
#define GROWTH_AT_START 6500

// Up to `drained_us` there is no queue, and from `queued_us` on there surely is one.
struct levels {
    int64_t room_us, drained_us, queued_us;
};

static bool is_on_trial(const struct governor *governor)
{
    return governor->foreign.trial.stage != TRIAL_NONE;
}

static bool is_fickle(const struct governor *governor)
{
    return link_fickleness(&governor->link) >= FICKLE;
}

// A turn's last packet may be acknowledged only with the next turn, so a low rate counts too.
static int64_t sending_rate(const struct governor *governor)
{
    return max_i64(governor->peak / 2, is_on_trial(governor) ? governor->dip_knee : governor->rate);
}

// The delay goes on rising for a round trip after a cut, so the cut comes well before the target.
static int64_t usual_room_us(const struct auto_bounds *bounds)
{
    return (int64_t)(bounds->delay_ns / 2000);
}

static struct levels levels_of(const struct governor *governor, const struct auto_bounds *bounds,
                               const struct observation *seen)
{
    const struct link_traits *link = &governor->link;
    int64_t room_us = usual_room_us(bounds);
    int64_t fickle_us = min_i64(FICKLE_ROOM_TIMES * room_us, FICKLE_ROOM_MOST_US);
    room_us = max_i64(room_us, thousandths(fickle_us, link_fickleness(link)));
    if (link_is_shallow(link))
        room_us = min_i64(room_us, link->depth_us / 3);
    // The round trip also holds the other direction's queue.
    int64_t drained_us = link_floor_us(link, sending_rate(governor)) + room_us / 2 +
                         (seen->is_two_way ? room_us : 0);
    return (struct levels){room_us, drained_us, drained_us + room_us / 2};
}

static void enter(struct governor *governor, enum governor_phase phase)
{
    governor->phase = phase;
    governor->phase_ms = governor->raised_ms = governor->steady_ms = 0;
}

// Whether the rate is one that the link has carried without a queue.
static bool is_early(const struct governor *governor)
{
    return governor->rate <
           thousandths(max_i64(governor->knee, thousandths(governor->peak, 850)), 980);
}

// In a shallow queue a rival loses packets before it has shown much delay, and then backs off. What
// gives it away is a queue at a rate that had none before.
static bool is_contested(const struct governor *governor)
{
    return governor->early_queues >= 2 && governor->knee < thousandths(governor->peak, 880);
}

static void begin_draining(struct governor *governor, const struct observation *seen)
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

// A job that began behind a rival's queue has never seen the link empty, and its pulse is too weak
// to show. So until the capacity is known, only a short delay gets the benefit of the doubt.
static bool may_be_foreign(const struct governor *governor, int64_t delay_us)
{
    return !is_fickle(governor) &&
           (governor->knows_capacity ||
            (governor->link.overflowed_ms == 0 && delay_us < FOREIGN_SHORT_US));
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
        return before->rate <= 2 * AUTO_START_RATE && governor->phase_ms < BRIEF_MS &&
               !governor->has_returned && lag_ms(seen) < LONG_LAG_MS;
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
    bool had_paused = governor->before.delivered < thousandths(governor->before.rate, 900) &&
                      governor->highest_us < FOREIGN_SHORT_US && !seen->is_download &&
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
    if (is_on_trial(governor) || foreign_is_settling(&governor->foreign))
        return false;
    if (distance(seen->delay_us, governor->steady_us) > band_us) {
        governor->steady_us = seen->delay_us;
        governor->steady_ms = 0;
    }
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
    return !seen->is_download && governor->phase == PHASE_GROWING &&
           governor->rate > thousandths(governor->peak, RETURN_SHARE) &&
           seen->taken < thousandths(governor->rate, 800);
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
    if (governor->foreign.excused_ms > 0 && governor->foreign.climb_ms > 0)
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
    int64_t share = 1000 + FICKLE_GAIN * (levels.drained_us - seen->delay_us) / levels.drained_us;
    int64_t rate = thousandths(governor->delivered, max_i64(share, RIDE_LEAST));
    if (seen->is_pressing && (rate > governor->rate || seen->delay_us > levels.drained_us / 4 ||
                              seen->taken > governor->rate / 2))
        governor->rate = rate;
}

static void leave_room_for_company(struct governor *governor)
{
    int64_t most = thousandths(governor->peak, COMPANY_SHARE);
    if (governor->foreign.company_ms == 0 || governor->phase != PHASE_GROWING ||
        governor->rate <= most)
        return;
    governor->rate = most;
    governor->phase_ms = min_i64(governor->phase_ms, 1200);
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

static bool meets_a_queue(struct governor *governor, const struct observation *seen,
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

// Leaves in `seen` only the delay and the loss that may be a queue's. True if that has overflowed.
static bool measure(struct governor *governor, const struct auto_bounds *bounds,
                    struct observation *seen)
{
    struct link_traits *link = &governor->link;
    bool is_draining = governor->phase == PHASE_DRAINING;
    seen->delay_us =
        foreign_discount(&governor->foreign, seen, is_draining,
                         link_sending_us(link, sending_rate(governor)), usual_room_us(bounds));
    governor->phase_ms += seen->elapsed_ms;
    governor->delivered =
        approach(governor->delivered, seen->delivered, seen->elapsed_ms, SMOOTHING_MS);
    if (!is_draining)
        governor->peak = approach(governor->peak, governor->knee, seen->elapsed_ms, PEAK_MEMORY_MS);
    // At a higher rate, a program that sends by fits and starts makes such falls itself.
    if (governor->phase == PHASE_STARTING && governor->rate <= 4 * AUTO_START_RATE)
        governor->wobble_us = max_i64(governor->wobble_us, link->delay_us - seen->delay_us);
    struct link_load load = {
        governor->rate,
        governor->delivered,
        governor->peak,
        sending_rate(governor),
        is_draining,
        governor->foreign.trial.stage > TRIAL_DIP || governor->foreign.rival_ms > 0};
    enum loss loss = link_traits_measure(link, seen, &load);
    if (loss == LOSS_AT_RANDOM) {
        seen->has_loss = false;
        governor->early_queues = 0;
    }
    // Only a queue in our own direction drops our packets.
    if (seen->has_loss && foreign_is_long(&governor->foreign))
        foreign_note_rival(&governor->foreign);
    return loss == LOSS_BY_OVERFLOW;
}

bool governor_step(struct governor *governor, const struct auto_bounds *bounds,
                   const struct observation *observation)
{
    struct observation seen = *observation;
    seen.elapsed_ms = clamp(seen.elapsed_ms, 1, 1000);
    seen.delay_us = min_i64(seen.delay_us, DELAY_MAX_US);
    governor_confine(governor, bounds);
    int64_t last_rate = governor->rate;
    bool overflows = measure(governor, bounds, &seen);
    struct levels levels = levels_of(governor, bounds, &seen);
    bool is_drained = seen.delay_us <= levels.drained_us;
    bool has_moved = false;
    if (governor->phase == PHASE_DRAINING) {
        has_moved = is_new_path(governor, &seen, levels.queued_us);
        if (has_moved || (is_drained && !overflows && !foreign_is_long(&governor->foreign)))
            end_draining(governor, &seen, levels.room_us);
    } else if (meets_a_queue(governor, &seen, levels) || overflows ||
               foreign_is_stale(&governor->foreign)) {
        begin_draining(governor, &seen);
    } else if (is_fickle(governor) && governor->phase == PHASE_GROWING) {
        ride(governor, &seen, levels);
    } else if (is_drained || governor->phase == PHASE_STARTING) {
        grow(governor, &seen);
    }
    if (governor->phase == PHASE_DRAINING && needs_cut(governor, &seen, levels)) {
        cut(governor, &seen);
        has_moved = try_delay(governor, &seen, last_rate);
    }
    if (has_moved)
        foreign_settle(&governor->foreign);
    leave_room_for_company(governor);
    int64_t flight_ms = lag_ms(&seen) - STEP_LAG_MS + levels.queued_us / 1000;
    governor->flight_bytes =
        is_fickle(governor)
            ? thousandths(governor->delivered, min_i64(flight_ms, 10000)) + FLIGHT_LEAST_BYTES
            : 0;
    link_traits_end_step(&governor->link, seen.delay_us);
    governor_confine(governor, bounds);
    return has_moved;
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

bool governor_sees_queue(const struct governor *governor)
{
    return governor->foreign.trial.stage != TRIAL_PULSE &&
           (governor->phase == PHASE_DRAINING || governor->raised_ms != 0);
}

void governor_confine(struct governor *governor, const struct auto_bounds *bounds)
{
    governor->rate = clamp(governor->rate, (int64_t)bounds->least, (int64_t)bounds->most);
}

void governor_restart(struct governor *governor, const struct auto_bounds *bounds)
{
    *governor = (struct governor){.rate = AUTO_START_RATE};
    governor_confine(governor, bounds);
}
