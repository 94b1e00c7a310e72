// Bytes that one call has set aside of every quota that applies to it.
#ifndef CORE_TOKENS_QUOTA_HOLD_H
#define CORE_TOKENS_QUOTA_HOLD_H

#include "core/tokens/quota.h"

// The quotas of a process's pools.
struct quotas {
    const struct platform *platform;
    struct quota *of_pool[POOLS_MAX];
    struct quota *slow[POOLS_MAX]; // see quota_take
    // Optional, and called as each hold is settled or refused.
    void (*tend)(void *context, uint64_t used);
    void *context;
};

// It remembers which quotas they came from, since the socket may be closed or turn to another peer
// meanwhile. All zeros is no hold.
struct quota_hold {
    const struct quotas *quotas;
    unsigned pools; // a bit for each
    uint64_t bytes;
};

// Sets aside `bytes` in each of `pools`, or fewer unless `whole` is set. After QUOTA_GRANTED,
// quota_hold_settle must follow.
enum quota_answer quota_hold_take(struct quota_hold *hold, const struct quotas *quotas,
                                  unsigned pools, enum direction direction, uint64_t bytes,
                                  bool whole);

// `used` may exceed what is held, for a datagram received.
void quota_hold_settle(struct quota_hold hold, uint64_t used);

#endif
