// The one way in which tokens reach a call. The call acquires a permit, claims what it used, and
// releases the permit, which refunds the rest.
//
// All of it is inline and passes no pointer to a permit on, so the fast path keeps one in
// registers.
#ifndef CORE_TOKENS_PERMIT_H
#define CORE_TOKENS_PERMIT_H

#include "core/tokens/bucket.h"
#include "core/tokens/quota_hold.h"

struct flow;

enum token_status {
    TOKENS_OK,
    TOKENS_PENDING, // no tokens yet
    TOKENS_NONE_ASKED,
    TOKENS_POOL_CLOSED,
    TOKENS_CLAIM_EXCEEDS_GRANT,
};

// All zeros permits nothing, and may be released.
struct permit {
    uint64_t bytes;     // the most that the call may move
    uint64_t unclaimed; // tokens deducted for it; a call that pays afterwards has fewer, or none
    uint64_t claimed;
    struct bucket *bucket; // if the tokens come straight from one
    struct flow *flow;     // takes what the bucket cannot: a debt, or a refund
    uint32_t changes;      // the refiller's count when a flow gave the permit
    struct quota_hold quota;
};

// The flow's side of a permit, in flow.c. A call that moved `used` bytes had `held` tokens.
void flow_pay(struct flow *flow, uint64_t held, uint64_t used, bool outgrew_bucket,
              uint32_t changes);
void flow_refund(struct flow *flow, uint64_t tokens);

// A claim that fails changes nothing.
ALWAYS_INLINE enum token_status permit_claim(struct permit *permit, uint64_t tokens)
{
    if (tokens > permit->unclaimed)
        return TOKENS_CLAIM_EXCEEDS_GRANT;
    permit->unclaimed -= tokens;
    permit->claimed += tokens;
    return TOKENS_OK;
}

// Returns how many it claimed.
ALWAYS_INLINE uint64_t permit_claim_all(struct permit *permit)
{
    uint64_t tokens = permit->unclaimed;
    permit_claim(permit, tokens);
    return tokens;
}

// Claims bytes that have moved, and so cannot fail: it pays now for those that it holds no tokens
// for. The permit has a flow, unless `used` is 0.
ALWAYS_INLINE void permit_claim_moved(struct permit *permit, uint64_t used)
{
    if (permit_claim(permit, used) == TOKENS_OK)
        return;
    uint64_t held = permit_claim_all(permit);
    permit->claimed += used - held;
    if (!LIKELY(permit->bucket && bucket_take(permit->bucket, used - held)))
        flow_pay(permit->flow, held, used, permit->bucket != NULL, permit->changes);
}

// Gives the unclaimed tokens back. The call may still go ahead, and pay afterwards. Returns how
// many found no room, which only a permit without a flow can see.
ALWAYS_INLINE uint64_t permit_refund(struct permit *permit)
{
    uint64_t rest = permit->unclaimed;
    if (LIKELY(rest == 0))
        return 0;
    permit->unclaimed = 0;
    rest = permit->bucket ? bucket_put(permit->bucket, rest) : rest;
    if (rest == 0 || !permit->flow)
        return rest;
    flow_refund(permit->flow, rest);
    return 0;
}

// Refunds what was not claimed, of tokens and of quotas. Returns what permit_refund does.
ALWAYS_INLINE uint64_t permit_release(struct permit *permit)
{
    uint64_t spilled = permit_refund(permit);
    if (permit->quota.pools != 0)
        quota_hold_settle(permit->quota, permit->claimed);
    *permit = (struct permit){0};
    return spilled;
}

#endif
