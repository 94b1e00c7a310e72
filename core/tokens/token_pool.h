// A bucket with a first-in, first-out queue in front of it. It knows no clock: whoever calls
// pool_refill decides how many tokens appear, and when.
#ifndef CORE_TOKENS_TOKEN_POOL_H
#define CORE_TOKENS_TOKEN_POOL_H

#include "core/tokens/acquirer.h"

// Tokens are conserved: each one that was put in is in the bucket, `held`, `spilled`, in a grant or
// a permit, or claimed. Only the atomic fields may be touched without the lock.
struct pool {
    struct bucket bucket;
    _Atomic uint32_t waiters;
    _Atomic bool closed;
    struct acquirer *queue;
    uint64_t held;     // saved towards the head's request
    uint64_t spilled;  // found no room in the bucket
    uint64_t enqueued; // all tokens ever requested in the queue
    uint64_t dequeued; // those of them that have left it
};

void pool_init(struct pool *pool, uint64_t capacity, uint64_t balance);

// The fast path: one compare-and-swap, no lock. All or nothing.
static inline enum pool_status pool_try_acquire(struct pool *pool, uint64_t tokens,
                                                struct permit *permit)
{
    if (tokens == 0)
        return POOL_ZERO_TOKENS;
    if (!bucket_take(&pool->bucket, tokens))
        return LOAD_RELAXED(&pool->closed) ? POOL_CLOSED : POOL_PENDING;
    *permit = (struct permit){&pool->bucket, tokens};
    return POOL_OK;
}

// The rest is locked.

// Puts an idle acquirer at the end of the queue and answers POOL_PENDING, or fails. A request may
// exceed the capacity.
enum pool_status pool_enqueue(struct pool *pool, struct acquirer *acquirer, uint64_t tokens);
void pool_dequeue(struct pool *pool, struct acquirer *acquirer, enum acquirer_state state);

// Moves a request that was just queued ahead of those with a later rank, though never ahead of the
// head. Returns the tokens that those ask for.
uint64_t pool_restore_order(struct pool *pool, struct acquirer *acquirer);

// Drains the bucket, adds `tokens`, and funds whole requests in order. Returns what the head still
// lacks, or 0 once the queue is empty and the bucket has the rest.
uint64_t pool_refill(struct pool *pool, uint64_t tokens);

// Cuts each queued request, and the savings, down to `tokens`. For when the limit falls.
void pool_trim(struct pool *pool, uint64_t tokens);

// Refuses all present and future requests. Permits that are out stay valid.
void pool_close(struct pool *pool);

#endif
