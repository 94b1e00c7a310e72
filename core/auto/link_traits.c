#include "core/auto/link_traits.h"

#define DEPTH_MEMORY_MS 120000
#define OVERFLOW_MEMORY_MS 20000
#define HICCUP_MEMORY_MS 500
#define SLICE_US 3000
#define SHALLOW_US 30000
#define JITTER_MAX_US 45000
#define JITTER_USUAL_MAX_US 36000
#define AFTER_QUEUE_MS 1500
#define JITTER_MEMORY_MS 20000
#define NOISE_USUAL_US 1500
#define STRAY_MEMORY_MS 10000
#define ONE_STRAY 1000
#define SLIGHT_US 1000
#define STRAY_DOUBT_US 3000
#define ROUGH_LEAST_US 2000
#define ROUGH_FULL_US 5000
#define ROUGH_MOST_US 8000
#define ROUGH_RISES_MS 6000
#define ROUGH_FALLS_MS 1000
#define SWING_TRIP_MOST_US 250000
#define SWING_LEAST 80
#define SWING_FULL 180

bool link_is_shallow(const struct link_traits *traits)
{
    return traits->overflow_us > 0 && traits->depth_us < SHALLOW_US;
}

// What is left for the job also swings when a neighbour browses, but a cable is calm in between.
int64_t link_fickleness(const struct link_traits *traits)
{
    int64_t by_swing = 1000 * (traits->swing - SWING_LEAST) / (SWING_FULL - SWING_LEAST);
    int64_t by_delay =
        1000 * (traits->rough_us - ROUGH_LEAST_US) / (ROUGH_FULL_US - ROUGH_LEAST_US);
    return clamp(min_i64(by_swing, by_delay), 0, 1000);
}

int64_t link_sending_us(const struct link_traits *traits, int64_t sending_rate)
{
    int64_t time_us = turn_us(sending_rate);
    return max_i64(time_us - min_i64(time_us / 4, 3000), link_is_shallow(traits) ? 0 : SLICE_US);
}

int64_t link_floor_us(const struct link_traits *traits, int64_t sending_rate)
{
    return link_sending_us(traits, sending_rate) + min_i64(traits->noise_us, NOISE_USUAL_US) +
           traits->jitter_us;
}

static void measure_roughness(struct link_traits *traits, const struct observation *seen,
                              const struct link_load *load, int64_t bend_us)
{
    if (!load->is_draining)
        traits->ragged_us +=
            (min_i64(bend_us, 2 * traits->ragged_us + 2000) - traits->ragged_us) / 16;
    traits->rough_us =
        approach(traits->rough_us, min_i64(traits->ragged_us, ROUGH_MOST_US), seen->elapsed_ms,
                 traits->ragged_us < NOISE_USUAL_US ? ROUGH_FALLS_MS : ROUGH_RISES_MS);
}

// A queue changes smoothly, and jitter does not. Our own bursts look like jitter, and allowing for
// those would only make them longer. They come near the link's capacity, and from a job that is
// bursty at any rate.
static void measure_noise(struct link_traits *traits, const struct observation *seen,
                          const struct link_load *load, int64_t bend_us)
{
    if ((load->peak > 0 && 2 * load->delivered > load->peak) || load->is_bursty)
        bend_us = min_i64(bend_us, NOISE_USUAL_US);
    if (seen->delay_us < JITTER_MAX_US + turn_us(load->peak))
        traits->noise_us += (min_i64(bend_us, 2 * traits->noise_us + 1000) - traits->noise_us) / 6;
}

// Jitter lifts the average round trip by many times what the kernel's smoothing leaves of it. It
// also never lets that average come near the shortest.
static void measure_jitter(struct link_traits *traits, const struct observation *seen, int64_t peak)
{
    int64_t sending_us = peak > 0 ? turn_us(peak) : 0;
    traits->usual_delay_us += (seen->delay_us - traits->usual_delay_us) / 3;
    int64_t by_noise_us = 20 * (traits->noise_us - NOISE_USUAL_US - sending_us / 6);
    // A longer delay is a queue however much it varies, as BBR's does, and so is what it falls to.
    traits->after_queue_ms = traits->usual_delay_us > JITTER_USUAL_MAX_US + sending_us
                                 ? AFTER_QUEUE_MS
                                 : max_i64(traits->after_queue_ms - seen->elapsed_ms, 0);
    if (traits->after_queue_ms > 0)
        by_noise_us = 0;
    int64_t most_us = clamp(4 * (traits->usual_delay_us - sending_us - 2000), 0, JITTER_MAX_US);
    int64_t kept_us =
        approach(traits->jitter_us, min_i64(traits->jitter_us, traits->usual_delay_us),
                 seen->elapsed_ms, JITTER_MEMORY_MS);
    if (kept_us > most_us)
        traits->jitter_us = kept_us - (kept_us - most_us + 2) / 3;
    else
        traits->jitter_us = clamp(by_noise_us, kept_us, most_us);
}

// A path that mostly begins to lose packets while there is no queue, as a weak radio does, says
// nothing by its losses.
static bool is_lossy(struct link_traits *traits, const struct observation *seen, int64_t floor_us)
{
    int64_t top_us = max_i64(max_i64(seen->delay_us, traits->delay_us), traits->earlier_delay_us);
    int64_t strays = approach(traits->strays, 0, seen->elapsed_ms, STRAY_MEMORY_MS);
    if (seen->has_loss && !traits->had_loss)
        strays += top_us > floor_us + STRAY_DOUBT_US ? -ONE_STRAY
                  : top_us <= floor_us + SLIGHT_US   ? ONE_STRAY
                                                     : 0;
    traits->had_loss = seen->has_loss;
    traits->strays = clamp(strays, 0, 8 * ONE_STRAY);
    return traits->strays > 3 * ONE_STRAY;
}

// Random loss comes at any delay, and an overflow only at the longest.
static bool measure_depth(struct link_traits *traits, const struct observation *seen, bool has_loss,
                          int64_t floor_us)
{
    int64_t top_us = max_i64(seen->delay_us, traits->delay_us);
    // In a buffer that was shallow, losses at a lesser delay show that a long one was a hiccup.
    bool loses_in_queue = has_loss && top_us > floor_us + SLIGHT_US;
    bool corrects = loses_in_queue && traits->overflow_us > 0 && traits->overflow_us < SHALLOW_US;
    traits->depth_us = max_i64(top_us, approach(traits->depth_us, 0, seen->elapsed_ms,
                                                corrects ? HICCUP_MEMORY_MS : DEPTH_MEMORY_MS));
    bool overflows = loses_in_queue && top_us > thousandths(traits->depth_us, 700);
    int64_t lasting_us =
        min_i64(min_i64(seen->delay_us, traits->delay_us), traits->earlier_delay_us);
    traits->overflowed_ms =
        overflows ? OVERFLOW_MEMORY_MS : max_i64(traits->overflowed_ms - seen->elapsed_ms, 0);
    if (overflows)
        traits->overflow_us = max_i64(lasting_us, 1);
    return overflows;
}

enum loss link_traits_measure(struct link_traits *traits, const struct observation *seen,
                              const struct link_load *load)
{
    int64_t bend_us = distance(seen->delay_us + traits->earlier_delay_us, 2 * traits->delay_us) / 2;
    measure_roughness(traits, seen, load, bend_us);
    if (load->is_stirred) {
        traits->after_queue_ms = AFTER_QUEUE_MS;
    } else {
        measure_noise(traits, seen, load, bend_us);
        measure_jitter(traits, seen, load->peak);
    }
    bool is_random = is_lossy(traits, seen, link_floor_us(traits, load->sending_rate));
    if (is_random)
        traits->overflow_us = 0;
    if (!measure_depth(traits, seen, seen->has_loss && !is_random,
                       link_floor_us(traits, load->sending_rate)))
        return is_random ? LOSS_AT_RANDOM : LOSS_NO_SIGN;
    // A queue that keeps overflowing is a rival's, and so are the swings.
    traits->swing -= traits->swing / 4;
    return LOSS_BY_OVERFLOW;
}

void link_traits_end_step(struct link_traits *traits, int64_t delay_us)
{
    traits->earlier_delay_us = traits->delay_us;
    traits->delay_us = delay_us;
}

int64_t link_traits_note_capacity(struct link_traits *traits, const struct observation *seen,
                                  int64_t capacity)
{
    int64_t larger = max_i64(max_i64(capacity, traits->last_capacity), 1);
    int64_t change = 1000 * distance(capacity, traits->last_capacity) / larger;
    // So long a path is more likely a queue that was there first, and the swings are its owner's.
    if (traits->last_capacity > 0 && seen->round_trip_us - seen->delay_us < SWING_TRIP_MOST_US)
        traits->swing += (change - traits->swing) / 6;
    traits->last_capacity = capacity;
    return change;
}
