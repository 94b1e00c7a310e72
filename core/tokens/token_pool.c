#include "core/tokens/token_pool.h"

#include <utlist.h>

#define REORDER_STEPS_MAX 128

void token_pool_init(struct token_pool *token_pool, uint64_t capacity, uint64_t balance)
{
    bucket_init(&token_pool->bucket, capacity, balance);
    STORE_RELAXED(&token_pool->waiters, 0);
    STORE_RELAXED(&token_pool->closed, false);
    token_pool->queue = NULL;
    token_pool->saved = token_pool->spilled = token_pool->enqueued = token_pool->dequeued = 0;
}

enum token_status token_pool_enqueue(struct token_pool *token_pool, struct acquirer *acquirer,
                                     uint64_t tokens)
{
    if (tokens == 0)
        return TOKENS_NONE_ASKED;
    if (LOAD_RELAXED(&token_pool->closed))
        return TOKENS_POOL_CLOSED;
    acquirer->token_pool = token_pool;
    acquirer->tokens = tokens;
    STORE_RELAXED(&acquirer->state, ACQUIRER_QUEUED);
    DL_APPEND(token_pool->queue, acquirer);
    ADD_RELAXED(&token_pool->waiters, 1);
    token_pool->enqueued += tokens;
    return TOKENS_PENDING;
}

void token_pool_dequeue(struct token_pool *token_pool, struct acquirer *acquirer,
                        enum acquirer_state state)
{
    DL_DELETE(token_pool->queue, acquirer);
    atomic_fetch_sub_explicit(&token_pool->waiters, 1, memory_order_relaxed);
    token_pool->dequeued += acquirer->tokens;
    atomic_store_explicit(&acquirer->state, state, memory_order_release);
}

uint64_t token_pool_restore_order(struct token_pool *token_pool, struct acquirer *acquirer)
{
    if (acquirer == token_pool->queue)
        return 0;
    uint64_t passed = 0;
    struct acquirer *before = acquirer->prev;
    for (int steps = 0; steps < REORDER_STEPS_MAX && before != token_pool->queue &&
                        (int32_t)(before->rank - acquirer->rank) > 0;
         steps++, before = before->prev)
        passed += before->tokens;
    if (passed > 0) {
        DL_DELETE(token_pool->queue, acquirer);
        DL_APPEND_ELEM(token_pool->queue, before, acquirer);
    }
    return passed;
}

static void answer_head(struct token_pool *token_pool, enum acquirer_state state)
{
    struct acquirer *head = token_pool->queue;
    token_pool_dequeue(token_pool, head, state);
    head->wake(head);
}

uint64_t token_pool_refill(struct token_pool *token_pool, uint64_t tokens)
{
    token_pool->saved += tokens;
    if (token_pool->queue)
        token_pool->saved += bucket_take_up_to(&token_pool->bucket, UINT64_MAX);
    while (token_pool->queue) {
        if (token_pool->queue->tokens > token_pool->saved)
            return token_pool->queue->tokens - token_pool->saved;
        token_pool->saved -= token_pool->queue->tokens;
        answer_head(token_pool, ACQUIRER_GRANTED);
    }
    token_pool->spilled += bucket_put(&token_pool->bucket, token_pool->saved);
    token_pool->saved = 0;
    return 0;
}

void token_pool_trim(struct token_pool *token_pool, uint64_t tokens)
{
    for (struct acquirer *acquirer = token_pool->queue; acquirer; acquirer = acquirer->next) {
        uint64_t kept = min_u64(acquirer->tokens, tokens);
        token_pool->dequeued += acquirer->tokens - kept;
        acquirer->tokens = kept;
    }
    token_pool->saved = min_u64(token_pool->saved, tokens);
}

void token_pool_close(struct token_pool *token_pool)
{
    STORE_RELAXED(&token_pool->closed, true);
    bucket_resize(&token_pool->bucket, 0);
    token_pool->saved = 0;
    while (token_pool->queue)
        answer_head(token_pool, ACQUIRER_REFUSED);
}
