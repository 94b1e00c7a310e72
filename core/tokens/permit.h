// Tokens that were deducted from a bucket and now belong to one holder.
#ifndef CORE_TOKENS_PERMIT_H
#define CORE_TOKENS_PERMIT_H

#include "core/tokens/bucket.h"

enum token_status {
    TOKENS_OK,
    TOKENS_PENDING, // no tokens yet
    TOKENS_NONE_ASKED,
    TOKENS_POOL_CLOSED,
    TOKENS_CLAIM_EXCEEDS_GRANT,
};

struct permit {
    struct bucket *bucket;
    uint64_t unclaimed;
};

// A claim that fails changes nothing.
static inline enum token_status permit_claim(struct permit *permit, uint64_t tokens)
{
    if (tokens > permit->unclaimed)
        return TOKENS_CLAIM_EXCEEDS_GRANT;
    permit->unclaimed -= tokens;
    return TOKENS_OK;
}

// Returns how many it claimed.
static inline uint64_t permit_claim_all(struct permit *permit)
{
    uint64_t tokens = permit->unclaimed;
    permit->unclaimed = 0;
    return tokens;
}

// Refunds what was not claimed. Returns how much of that the bucket had no room for.
static inline uint64_t permit_release(struct permit *permit)
{
    uint64_t refund = permit_claim_all(permit);
    return refund ? bucket_put(permit->bucket, refund) : 0;
}

#endif
