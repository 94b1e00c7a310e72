#include "core/auto/gauge.h"

#include "core/base/base.h"

#define FRESH_MS 1000
#define ACK_TIMER_US 44000
#define WEIGHT_ONE 4096
#define UPDATES_REMEMBERED 32

struct gauge_reading gauge_read(const struct tcp_sample *tcp, enum direction direction,
                                uint32_t queued)
{
    if (direction == UP)
        return (struct gauge_reading){
            .smoothed_us = tcp->round_trip_us,
            .updates = tcp->arrived_segments,
            .age_ms = tcp->unacknowledged_ms,
            .least_us = tcp->least_round_trip_us,
            .bytes = (uint32_t)tcp->acknowledged_bytes,
            .backlog = queued - (uint32_t)min_u64(tcp->selected_bytes, queued),
            .unsent = tcp->unsent_bytes,
            .losses = tcp->resent_segments,
            .is_odd = tcp->flying_segments % 2 == 1,
        };
    return (struct gauge_reading){
        .smoothed_us = tcp->receive_round_trip_us,
        .updates = tcp->received_segments,
        .age_ms = tcp->silent_ms,
        .least_us = tcp->least_round_trip_us,
        .bytes = (uint32_t)tcp->received_bytes,
        .backlog = queued,
        .losses = tcp->unordered_segments,
    };
}

// Each update moves the kernel's average an eighth of the way, so on a slow connection it lags by
// seconds. How far it has moved tells what the new round trips were.
static uint32_t unsmoothed_us(const struct gauge_reading *before, const struct gauge_reading *now,
                              enum direction direction)
{
    uint64_t updates = now->updates - before->updates;
    // A receiver gets one sample for each acknowledgement of its own, so for two packets.
    if (direction == DOWN)
        updates = (updates + 1) / 2;
    if (now->rises_only_when_empty) {
        if (now->smoothed_us < before->smoothed_us)
            return now->smoothed_us;
        updates = min_u64(updates, max_u64(now->calls - before->calls, 1));
    }
    int64_t old_weight = WEIGHT_ONE * 7 / 8;
    for (uint64_t left = min_u64(updates, UPDATES_REMEMBERED); left > 1; left--)
        old_weight = old_weight * 7 / 8;
    int64_t moved_us = (int64_t)now->smoothed_us - before->smoothed_us;
    // A receiver's count is a guess, and a fall that is underrated would hold the rate down.
    if (direction == DOWN && moved_us < 0)
        moved_us *= 2;
    int64_t time_us = before->smoothed_us + moved_us * WEIGHT_ONE / (WEIGHT_ONE - old_weight);
    return (uint32_t)max_i64(min_i64(time_us, UINT32_MAX), 1);
}

// Not every packet is measured. An average that stops halfway up has had no sample: a shorter
// round trip would have lowered it, and a longer one raised it.
static bool may_be_stuck(const struct gauge_reading *before, const struct gauge_reading *now)
{
    return now->rises_only_when_empty && now->smoothed_us == before->smoothed_us &&
           (before->backlog > 0 || before->is_climbing);
}

// A peer answers every second segment. Once a short one has put it out of step with our pairs, the
// second of each waits for the next turn, or for the peer's timer.
static uint32_t turn_gap_us(const struct gauge_reading *now)
{
    uint64_t flying = now->backlog - min_u64(now->unsent, now->backlog);
    uint64_t gap_us = (uint64_t)now->smoothed_us * AUTO_TURN_BYTES / max_u64(flying, 1);
    return (uint32_t)min_u64(gap_us * 3 / 2, ACK_TIMER_US);
}

struct path_sample gauge_sample(const struct gauge_reading *before, struct gauge_reading *now,
                                enum direction direction)
{
    struct path_sample sample = {
        .least_round_trip_us =
            now->smoothed_us ? (uint32_t)min_u64(now->least_us, now->smoothed_us) : now->least_us};
    bool is_fresh = now->age_ms <= FRESH_MS && now->smoothed_us != 0;
    if (before == NULL) {
        sample.round_trip_us = is_fresh ? now->smoothed_us : 0;
        sample.bytes = is_fresh ? (uint32_t)min_u64(now->bytes, AUTO_TURN_BYTES) : 0;
        sample.backlog_change =
            direction == DOWN && is_fresh ? -(int32_t)min_u64(now->backlog, INT32_MAX) : 0;
        return sample;
    }
    int32_t grown = (int32_t)(now->backlog - before->backlog);
    sample.backlog_change = direction == UP ? grown : (int32_t)(before->backlog - now->backlog);
    sample.bytes = now->bytes - before->bytes;
    sample.has_loss = now->losses != before->losses;
    sample.unacknowledged = direction == UP ? now->backlog : 0;
    sample.unsent = now->unsent;
    if (now->is_odd || before->is_odd)
        sample.slack_us = turn_gap_us(now);
    now->is_climbing = now->smoothed_us == before->smoothed_us
                           ? before->is_climbing
                           : now->smoothed_us > before->smoothed_us;
    sample.is_doubtful = may_be_stuck(before, now);
    if (is_fresh && now->updates != before->updates)
        sample.round_trip_us =
            before->smoothed_us ? unsmoothed_us(before, now, direction) : now->smoothed_us;
    return sample;
}

struct path_sample gauge_borrow(struct path_sample sample)
{
    sample.round_trip_us = sample.bytes > 0 ? sample.round_trip_us : 0;
    sample.bytes = sample.unacknowledged = sample.slack_us = 0;
    sample.backlog_change = 0;
    sample.is_borrowed = true;
    return sample;
}

static bool is_beside(const struct path_sample *one, const struct path_sample *other)
{
    return other->key == one->key && other->round_trip_us != 0;
}

// A doubtful one counts only while there is no other.
static bool is_low(const struct path_sample *sample, const struct path_sample *all, size_t count)
{
    int balance = 0;
    for (const struct path_sample *other = all; other < all + count; other++) {
        if (!is_beside(sample, other))
            continue;
        if (sample->is_doubtful && !other->is_doubtful)
            return true;
        if (sample->is_doubtful == other->is_doubtful)
            balance += other->round_trip_us > sample->round_trip_us ? 1 : -1;
    }
    return balance > 0;
}

static void drop_low_receivers(struct path_sample *samples, size_t count)
{
    uint32_t low = 0;
    for (size_t i = 0; i < count; i++)
        low |= (uint32_t)is_low(&samples[i], samples, count) << i;
    for (size_t i = 0; i < count; i++)
        if (low >> i & 1)
            samples[i].round_trip_us = 0;
}

// Slack can hide a queue, and is not needed beside a sample that has none.
static void drop_needless_slack(struct path_sample *samples, size_t count)
{
    for (struct path_sample *sample = samples; sample < samples + count; sample++)
        for (const struct path_sample *other = samples; other < samples + count; other++)
            if (is_beside(sample, other) && other->slack_us == 0)
                sample->slack_us = 0;
}

void gauge_compare(struct path_sample *samples, size_t count, enum direction direction)
{
    if (direction == UP)
        drop_needless_slack(samples, count);
    else
        drop_low_receivers(samples, count);
}
