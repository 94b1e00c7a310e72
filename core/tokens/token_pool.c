#include "core/tokens/token_pool.h"

#include <utlist.h>

#define REORDER_STEPS_MAX 128

void pool_init(struct pool *pool, uint64_t capacity, uint64_t balance)
{
    bucket_init(&pool->bucket, capacity, balance);
    STORE_RELAXED(&pool->waiters, 0);
    STORE_RELAXED(&pool->closed, false);
    pool->queue = NULL;
    pool->held = pool->spilled = pool->enqueued = pool->dequeued = 0;
}

enum pool_status pool_enqueue(struct pool *pool, struct acquirer *acquirer, uint64_t tokens)
{
    if (tokens == 0)
        return POOL_ZERO_TOKENS;
    if (LOAD_RELAXED(&pool->closed))
        return POOL_CLOSED;
    acquirer->pool = pool;
    acquirer->tokens = tokens;
    STORE_RELAXED(&acquirer->state, ACQUIRER_QUEUED);
    DL_APPEND(pool->queue, acquirer);
    ADD_RELAXED(&pool->waiters, 1);
    pool->enqueued += tokens;
    return POOL_PENDING;
}

void pool_dequeue(struct pool *pool, struct acquirer *acquirer, enum acquirer_state state)
{
    DL_DELETE(pool->queue, acquirer);
    atomic_fetch_sub_explicit(&pool->waiters, 1, memory_order_relaxed);
    pool->dequeued += acquirer->tokens;
    atomic_store_explicit(&acquirer->state, state, memory_order_release);
}

uint64_t pool_restore_order(struct pool *pool, struct acquirer *acquirer)
{
    if (acquirer == pool->queue)
        return 0;
    uint64_t passed = 0;
    struct acquirer *before = acquirer->prev;
    for (int steps = 0; steps < REORDER_STEPS_MAX && before != pool->queue &&
                        (int32_t)(before->rank - acquirer->rank) > 0;
         steps++, before = before->prev)
        passed += before->tokens;
    if (passed > 0) {
        DL_DELETE(pool->queue, acquirer);
        DL_APPEND_ELEM(pool->queue, before, acquirer);
    }
    return passed;
}

static void answer_head(struct pool *pool, enum acquirer_state state)
{
    struct acquirer *head = pool->queue;
    pool_dequeue(pool, head, state);
    head->wake(head);
}

uint64_t pool_refill(struct pool *pool, uint64_t tokens)
{
    pool->held += tokens;
    if (pool->queue)
        pool->held += bucket_take_up_to(&pool->bucket, UINT64_MAX);
    while (pool->queue) {
        if (pool->queue->tokens > pool->held)
            return pool->queue->tokens - pool->held;
        pool->held -= pool->queue->tokens;
        answer_head(pool, ACQUIRER_GRANTED);
    }
    pool->spilled += bucket_put(&pool->bucket, pool->held);
    pool->held = 0;
    return 0;
}

void pool_trim(struct pool *pool, uint64_t tokens)
{
    for (struct acquirer *acquirer = pool->queue; acquirer; acquirer = acquirer->next) {
        uint64_t kept = min_u64(acquirer->tokens, tokens);
        pool->dequeued += acquirer->tokens - kept;
        acquirer->tokens = kept;
    }
    pool->held = min_u64(pool->held, tokens);
}

void pool_close(struct pool *pool)
{
    STORE_RELAXED(&pool->closed, true);
    bucket_resize(&pool->bucket, 0);
    pool->held = 0;
    while (pool->queue)
        answer_head(pool, ACQUIRER_REFUSED);
}
