// A bucket with a first-in, first-out queue in front of it. It knows no clock: whoever calls
// token_pool_refill decides how many tokens appear, and when.
#ifndef CORE_TOKENS_TOKEN_POOL_H
#define CORE_TOKENS_TOKEN_POOL_H

#include "core/tokens/acquirer.h"

// Tokens are conserved: each one that was put in is in the bucket, `saved`, `spilled`, in a grant
// or a permit, or claimed. Only the atomic fields may be touched without the lock.
struct token_pool {
    struct bucket bucket;
    _Atomic uint32_t waiters;
    _Atomic bool closed;
    struct acquirer *queue;
    uint64_t saved;    // towards the head's request
    uint64_t spilled;  // found no room in the bucket
    uint64_t enqueued; // all tokens ever requested in the queue
    uint64_t dequeued; // those of them that have left it
};

void token_pool_init(struct token_pool *token_pool, uint64_t capacity, uint64_t balance);

// The fast path: one compare-and-swap, no lock. All or nothing.
static inline enum token_status token_pool_try_acquire(struct token_pool *token_pool,
                                                       uint64_t tokens, struct permit *permit)
{
    if (tokens == 0)
        return TOKENS_NONE_ASKED;
    if (!bucket_take(&token_pool->bucket, tokens))
        return LOAD_RELAXED(&token_pool->closed) ? TOKENS_POOL_CLOSED : TOKENS_PENDING;
    *permit = (struct permit){.bytes = tokens, .unclaimed = tokens, .bucket = &token_pool->bucket};
    return TOKENS_OK;
}

// The rest is locked.

// Puts an idle acquirer at the end of the queue and answers TOKENS_PENDING, or fails. A request may
// exceed the capacity.
enum token_status token_pool_enqueue(struct token_pool *token_pool, struct acquirer *acquirer,
                                     uint64_t tokens);
void token_pool_dequeue(struct token_pool *token_pool, struct acquirer *acquirer,
                        enum acquirer_state state);

// Moves a request that was just queued ahead of those with a later rank, though never ahead of the
// head. Returns the tokens that those ask for.
uint64_t token_pool_restore_order(struct token_pool *token_pool, struct acquirer *acquirer);

// Drains the bucket, adds `tokens`, and funds whole requests in order. Returns what the head still
// lacks, or 0 once the queue is empty and the bucket has the rest.
uint64_t token_pool_refill(struct token_pool *token_pool, uint64_t tokens);

// Cuts each queued request, and the savings, down to `tokens`. For when the limit falls.
void token_pool_trim(struct token_pool *token_pool, uint64_t tokens);

// Refuses all present and future requests. Permits that are out stay valid.
void token_pool_close(struct token_pool *token_pool);

#endif
