#include "core/auto/governor.h"

#include "core/auto/phases.h"

#define DELAY_MAX_US 10000000
#define SMOOTHING_MS 200
#define FITFUL_MS 1000
#define FITFUL_SHARE 900 // in thousandths of the rate; the rest lets its bursts drain
#define PEAK_MEMORY_MS 120000

// On a link whose capacity swings, only a standing queue shows that there is more, and uses it.
#define FICKLE_ROOM_TIMES 20
#define FICKLE_ROOM_MOST_US 140000
#define FLIGHT_LEAST_BYTES (4 * AUTO_TURN_BYTES)
#define FLIGHT_MOST_MS 10000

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
    int64_t drained_us =
        link_floor_us(link, sending_rate(governor)) + (seen->is_two_way ? room_us : room_us / 2);
    return (struct levels){room_us, drained_us, drained_us + room_us / 2};
}

// What is delivered around a pause of the program's shows only that the link carries no less.
static void measure_delivery(struct governor *governor, const struct observation *seen)
{
    governor->fitful_ms =
        seen->has_paused ? FITFUL_MS : max_i64(governor->fitful_ms - seen->elapsed_ms, 0);
    int64_t delivered = seen->delivered;
    if (is_fitful(governor) && FITFUL_MS - governor->fitful_ms < lag_ms(seen))
        delivered = min_i64(max_i64(delivered, governor->delivered),
                            thousandths(governor->rate, FITFUL_SHARE));
    governor->delivered = approach(governor->delivered, delivered, seen->elapsed_ms, SMOOTHING_MS);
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
    measure_delivery(governor, seen);
    if (!is_draining)
        governor->peak = approach(governor->peak, governor->knee, seen->elapsed_ms, PEAK_MEMORY_MS);
    // At a higher rate the job makes such falls itself. One alone may be a short packet's.
    bool is_far_in_start =
        governor->phase == PHASE_STARTING && governor->rate > 4 * AUTO_START_RATE;
    if (governor->phase == PHASE_STARTING && !is_far_in_start)
        governor->wobble_us +=
            max_i64(link->delay_us - seen->delay_us - governor->wobble_us, 0) / 2;
    struct link_load load = {
        governor->delivered,
        governor->peak,
        sending_rate(governor),
        is_draining,
        is_fitful(governor) || seen->is_two_way || (is_far_in_start && !seen->is_download),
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

// When a fickle link stalls, no round trip tells of it, but the bytes under way do.
static int64_t flight_bytes(const struct governor *governor, const struct observation *seen,
                            struct levels levels)
{
    int64_t time_ms = min_i64(lag_ms(seen) - STEP_LAG_MS + levels.queued_us / 1000, FLIGHT_MOST_MS);
    return is_fickle(governor) ? thousandths(governor->delivered, time_ms) + FLIGHT_LEAST_BYTES : 0;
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
    bool has_moved = false;
    if (governor->phase == PHASE_DRAINING)
        has_moved = draining_check(governor, &seen, levels, overflows);
    else if (growing_meets_a_queue(governor, &seen, levels) || overflows ||
             foreign_is_stale(&governor->foreign))
        draining_begin(governor, &seen);
    else
        growing_step(governor, &seen, levels);
    if (governor->phase == PHASE_DRAINING)
        has_moved = draining_cut(governor, &seen, levels, last_rate);
    if (has_moved)
        foreign_forget(&governor->foreign);
    governor->flight_bytes = flight_bytes(governor, &seen, levels);
    link_traits_end_step(&governor->link, seen.delay_us);
    governor_confine(governor, bounds);
    return has_moved;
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
