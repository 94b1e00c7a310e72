// An atomic balance with a capacity. It knows no clock and takes no lock.
#ifndef CORE_TOKENS_BUCKET_H
#define CORE_TOKENS_BUCKET_H

#include <stdbool.h>

#include "core/base/base.h"

// Tokens carry no data with them, so every access is relaxed.
struct bucket {
    _Atomic uint64_t balance;
    _Atomic uint64_t capacity;
};

static inline uint64_t bucket_balance(const struct bucket *bucket)
{
    return LOAD_RELAXED(&bucket->balance);
}

// All or nothing.
static inline bool bucket_take(struct bucket *bucket, uint64_t tokens)
{
    uint64_t balance = bucket_balance(bucket);
    while (LIKELY(balance >= tokens)) {
        if (atomic_compare_exchange_weak_explicit(&bucket->balance, &balance, balance - tokens,
                                                  memory_order_relaxed, memory_order_relaxed))
            return true;
    }
    return false;
}

void bucket_init(struct bucket *bucket, uint64_t capacity, uint64_t balance);

// Returns how many it took.
uint64_t bucket_take_up_to(struct bucket *bucket, uint64_t tokens);

// Returns how many did not fit.
uint64_t bucket_put(struct bucket *bucket, uint64_t tokens);

// What no longer fits is lost.
void bucket_resize(struct bucket *bucket, uint64_t capacity);

#endif
