// A number of bytes that a pool may move, both directions together. No function takes a lock.
//
// A call sets its bytes aside before it starts and settles afterwards, so calls in any number of
// threads and processes stop at the exact byte.
#ifndef CORE_TOKENS_QUOTA_H
#define CORE_TOKENS_QUOTA_H

#include "core/base/platform.h"
#include "core/base/text.h"
#include "core/supply/rate_source.h"

// When calls in flight hold the rest and none ends for this long, the rest counts as spent. Their
// process may have been killed.
#define QUOTA_PATIENCE_NS NS_PER_S

// Part of the shared pool's stored layout.
struct quota {
    _Alignas(8) _Atomic uint64_t limit; // 0 for none
    _Atomic uint64_t taken;             // spent, or held by calls in flight
    _Atomic uint64_t spent;
    _Atomic uint64_t rate[DIRECTIONS]; // QUOTA_RATE; both 0 when calls fail instead
    _Atomic uint64_t warned;           // set once it has run out
    _Atomic int64_t busy_since_ns;     // 0 unless a call has been told to wait since one last ended
    uint64_t reserved;
    struct rate_source after[DIRECTIONS]; // unlimited until the quota is spent
};

enum quota_answer {
    QUOTA_GRANTED,
    QUOTA_BUSY,  // calls in flight hold the rest, and may give some back
    QUOTA_SPENT, // the call fails with EDQUOT
};

void quota_init(struct quota *quota, uint64_t limit, const uint64_t rate[DIRECTIONS],
                struct burst burst);

bool quota_is_set(const struct quota *quota);
bool quota_has_rate(const struct quota *quota);
uint64_t quota_left(const struct quota *quota);

// While calls go on: sets the limit, which may be 0, and adds `correction` to the count.
void quota_change(struct quota *quota, uint64_t limit, int64_t correction, int64_t now_ns);

// For people, in the units in which the quota was given: "250 MB"; "250 MB left of 1 GB".
void quota_add_size(struct text *text, const struct quota *quota, uint64_t bytes);
void quota_describe_left(struct text *text, const struct quota *quota);

// Sets `*bytes` aside, or fewer unless `whole` is set. Past the quota, the caller goes on at the
// rate of `slow`: the quota itself, or one of its own that counts nothing. With NULL it stops.
enum quota_answer quota_take(struct quota *quota, enum direction direction, uint64_t *bytes,
                             bool whole, struct quota *slow, const struct platform *platform);

// `used` may exceed `taken` for a datagram received.
void quota_settle(struct quota *quota, uint64_t taken, uint64_t used, struct quota *slow,
                  const struct platform *platform);

// Lifts the rate of `slow` once the quota has room again.
void quota_follow(struct quota *slow, const struct quota *quota, const struct platform *platform);

#endif
