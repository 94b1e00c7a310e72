// The rate source: it turns time into tokens, and holds the burst.
//
// Its state is one timestamp that moves by compare-and-swap, so processes can share a source
// without a lock, and one that dies or stops holds up nobody. Any bit pattern in it is safe.
#ifndef CORE_SUPPLY_RATE_SOURCE_H
#define CORE_SUPPLY_RATE_SOURCE_H

#include <stdbool.h>

#include "core/base/fixed.h"
#include "core/base/limit.h"

// Whoever waits on a source looks at it this often, and so notices a new limit.
#define RATE_RECHECK_NS (50 * NS_PER_MS)

// A timestamp that leaves the whole burst.
#define LONG_AGO_NS (-2 * AGES_NS)

// Part of the shared pool's stored layout: 64 bytes, alike for 32-bit and 64-bit programs.
struct rate_source {
    _Alignas(8) _Atomic int64_t spent_until_ns; // all time before this has become tokens
    _Atomic uint64_t rate;                      // or RATE_UNLIMITED, RATE_PAUSED
    _Atomic uint64_t burst_bytes;
    _Atomic uint64_t burst_ns;
    _Atomic uint32_t generation; // moves on after each change of the limit
    _Atomic uint32_t paused;     // by hand; `rate` keeps its value for the resumption
    _Atomic uint64_t bytes;
    _Atomic uint64_t waited_ns;
    _Atomic int64_t voided_ns; // the last time that reservations not yet due were cancelled
};

// One reading of a source's limit.
struct pace {
    uint64_t rate;    // 1 to RATE_MAX, RATE_UNLIMITED or RATE_PAUSED
    int64_t depth_ns; // the burst, as time
};

// It starts with its whole burst.
void rate_source_init(struct rate_source *source, uint64_t rate, struct burst burst);

// No change buys a fresh burst.
void rate_source_set_rate(struct rate_source *source, uint64_t rate, int64_t now_ns);
void rate_source_set_burst(struct rate_source *source, struct burst burst);

// Sends every user off its fast path once, to look at the limits again.
void rate_source_announce(struct rate_source *source);

void rate_source_set_paused(struct rate_source *source, bool paused, int64_t now_ns);

// Does nothing unless the rate still is `old_rate`, so it never undoes another's change.
void rate_source_replace_rate(struct rate_source *source, uint64_t old_rate, uint64_t rate);

struct burst rate_source_burst(const struct rate_source *source);
struct pace rate_source_pace(const struct rate_source *source);

// The rest works on a timestamp: a source's own, or that of one socket or peer among many under one
// limit. It needs a pace that is neither unlimited nor paused.

// Unspent time, up to the depth. Negative while tokens are reserved or owed.
int64_t spent_slack_ns(const _Atomic int64_t *spent_until_ns, struct pace pace, int64_t now_ns);

// Spends unspent time: enough for `most` tokens, or all there is, or none if that is worth less
// than `least`. Returns the duration.
int64_t spent_take_ns(_Atomic int64_t *spent_until_ns, struct pace pace, int64_t now_ns,
                      uint64_t least, uint64_t most);

// Spends `duration_ns` whether or not it has passed. Returns the moment at which it has.
int64_t spent_reserve(_Atomic int64_t *spent_until_ns, struct pace pace, int64_t now_ns,
                      int64_t duration_ns);

// Takes back time whose tokens were never used. The depth still caps what can be drawn.
void spent_restore(_Atomic int64_t *spent_until_ns, int64_t duration_ns);

// Cancels what is reserved or owed beyond `time_ns`.
void spent_forgive(_Atomic int64_t *spent_until_ns, int64_t time_ns);

static inline int64_t rate_source_slack_ns(const struct rate_source *source, struct pace pace,
                                           int64_t now_ns)
{
    return spent_slack_ns(&source->spent_until_ns, pace, now_ns);
}

#endif
