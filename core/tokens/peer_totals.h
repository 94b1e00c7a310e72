// What each peer of a pool has moved in the pool's life, and in that of each job with a summary.
// Processes share it without a lock. Part of the stored layout, and safe whatever it holds.
//
// It has room for the busiest. A newcomer takes the place of the least in its set, and inherits its
// rank, so that it is not the next to go. What is not listed is the pool's total less the list's.
#ifndef CORE_TOKENS_PEER_TOTALS_H
#define CORE_TOKENS_PEER_TOTALS_H

#include "core/base/base.h"
#include "core/base/limit.h"

#define PEER_TOTAL_SETS 32
#define PEER_TOTAL_WAYS 16
#define PEER_TOTALS (PEER_TOTAL_SETS * PEER_TOTAL_WAYS)
#define WHOLE_POOL 0 // in place of a job's id

struct peer_total {
    _Alignas(8) _Atomic uint32_t tag; // of its address and job; 0 where it was never used
    _Atomic uint32_t job;
    _Atomic uint64_t bytes[DIRECTIONS];
    _Atomic uint64_t inherited;
    uint8_t address[16];
};

struct peer_totals {
    struct peer_total sets[PEER_TOTAL_SETS][PEER_TOTAL_WAYS];
};

// How a flow finds its peer's totals. All zeros is no peer.
struct peer_mark {
    struct peer_total *_Atomic first; // in the innermost pool, while it has this tag
    _Atomic uint32_t tag;
};

// The tag for WHOLE_POOL, from which a job's follows. Never 0.
uint32_t peer_tag_of(const uint8_t address[16]);

// Finds or makes the entry. NULL if another process has just taken its place.
struct peer_total *peer_totals_claim(struct peer_totals *totals, const uint8_t address[16],
                                     uint32_t job);

// Does nothing if the peer has lost its place.
void peer_totals_add(struct peer_totals *totals, uint32_t tag, uint32_t job,
                     enum direction direction, uint64_t bytes);

struct peer_sum {
    uint8_t address[16];
    uint64_t bytes[DIRECTIONS];
};

// Those that have moved any, the busiest first. Returns how many.
size_t peer_totals_list(const struct peer_totals *totals, uint32_t job,
                        struct peer_sum list[PEER_TOTALS]);

#endif
