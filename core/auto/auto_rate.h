// `auto` in one direction of one pool: it keeps setting the rate of the pool's main source.
//
// There is no daemon and no timer. Members add samples as they move bytes, and whoever finds that a
// step is due makes it. A step is claimed by one compare-and-swap and holds nothing, so a member
// that dies or stops in the middle costs the others that step alone.
#ifndef CORE_AUTO_AUTO_RATE_H
#define CORE_AUTO_AUTO_RATE_H

#include "core/auto/paths.h"
#include "core/base/base.h"
#include "core/base/text.h"
#include "core/supply/rate_source.h"

#define AUTO_STEP_NS (50 * NS_PER_MS)
#define AUTO_STEP_HURRIED_NS (15 * NS_PER_MS)
#define AUTO_GOVERNOR_WORDS 96

// Part of the shared pool's stored layout: no pointers, alike for 32-bit and 64-bit programs, and
// safe whatever it holds. All zeros is off, with the default bounds.
struct auto_rate {
    _Alignas(8) _Atomic uint32_t is_on;
    _Atomic uint32_t has_warned; // of having no signal
    _Atomic uint64_t least, most, delay_ns;
    _Atomic int64_t claimed_ns;      // the last step
    _Atomic int64_t measured_ns;     // the last step that had a round trip to go by
    _Atomic uint64_t measured_bytes; // the source's count then, less what was backlog since
    _Atomic uint32_t reach;
    _Atomic uint32_t blind_ms; // of traffic since then
    _Atomic uint64_t claimed_bytes;
    _Atomic uint32_t sees_queue;
    _Atomic uint32_t is_hurried;  // the rate is growing too fast for the usual steps
    _Atomic int64_t busy_ns;      // the last step that found the rate in use
    _Atomic int64_t heard_ns;     // the last time that a peer beyond this machine was measured
    _Atomic uint64_t delivered;   // a second, of late
    _Atomic uint64_t free_credit; // what loopback peers may still move for free
    _Atomic uint64_t free_bytes;  // what they have
    _Atomic uint64_t judged_free_bytes;
    _Atomic uint32_t local_ms;   // of traffic with loopback peers alone
    _Atomic uint32_t foreign_us; // the part of the delay that it takes for foreign
    char reserved[112];
    struct paths paths;
};

// Both directions of a pool. One round trip holds both their queues, so only one at a time, the
// leader, looks for a higher rate, and a new queue is taken for that one's.
struct auto_pair {
    struct auto_rate way[DIRECTIONS];
    _Atomic uint32_t leader;
    _Alignas(8) _Atomic int64_t led_ns; // since when
    _Atomic int64_t governor[DIRECTIONS][AUTO_GOVERNOR_WORDS];
};

// What there is to show.
struct auto_status {
    struct auto_bounds bounds;
    bool has_delay; // it was measured in the last few seconds
    uint64_t delay_ns;
};

static inline bool auto_rate_is_on(const struct auto_rate *state)
{
    return LOAD_RELAXED(&state->is_on) != 0;
}

static inline bool auto_rate_sees_queue(const struct auto_rate *state)
{
    return LOAD_RELAXED(&state->sees_queue) != 0;
}

// How long after a step the next is due.
static inline int64_t auto_rate_step_ns(const struct auto_rate *state)
{
    return LOAD_RELAXED(&state->is_hurried) ? AUTO_STEP_HURRIED_NS : AUTO_STEP_NS;
}

// Fields of `bounds` that are 0 get their defaults. The next step brings the rate within them.
void auto_rate_set_bounds(struct auto_rate *state, const struct auto_bounds *bounds);

// With the defaults filled in, and `least` no higher than `most`.
struct auto_bounds auto_bounds_in_force(struct auto_bounds given);

// As they were given.
struct auto_bounds auto_rate_bounds(const struct auto_rate *state);

uint64_t auto_start_rate(struct auto_bounds given);

// If it is on already, it keeps what it has found.
void auto_rate_turn_on(struct auto_rate *state, struct rate_source *source, int64_t now_ns);

// A rate that the source is given afterwards stays.
void auto_rate_turn_off(struct auto_rate *state);

// Call it for bytes that a TCP connection has moved. Loopback peers get the tokens back for up to
// 16 times what the others move, since a tunnel inside the job moves each byte on both.
void auto_rate_count(struct auto_rate *state, struct rate_source *source, bool is_loopback,
                     uint64_t bytes);

// Makes a step if one is due. Call it after adding samples to `paths`.
void auto_rate_step(struct auto_pair *pair, struct rate_source *source, enum direction direction,
                    int64_t (*read_clock)(void));

struct auto_status auto_rate_status(const struct auto_rate *state, int64_t now_ns);

// "delay 3.2 ms" or "delay unknown".
void auto_status_describe(struct auto_status status, struct text *text);

#endif
