#include "core/tokens/acquirer.h"

#include "core/tokens/token_pool.h"

void acquirer_init(struct acquirer *acquirer, void (*wake)(struct acquirer *acquirer))
{
    acquirer->prev = acquirer->next = NULL;
    acquirer->pool = NULL;
    acquirer->wake = wake;
    acquirer->tokens = 0;
    acquirer->rank = 0;
    STORE_RELAXED(&acquirer->state, ACQUIRER_IDLE);
}

enum pool_status acquirer_poll(struct acquirer *acquirer, struct permit *permit)
{
    // Pairs with the release by which the pool lets go of the acquirer.
    uint8_t state = atomic_load_explicit(&acquirer->state, memory_order_acquire);
    if (state == ACQUIRER_IDLE)
        return POOL_ZERO_TOKENS;
    if (state == ACQUIRER_QUEUED)
        return POOL_PENDING;
    STORE_RELAXED(&acquirer->state, ACQUIRER_IDLE);
    if (state == ACQUIRER_REFUSED)
        return POOL_CLOSED;
    *permit = (struct permit){&acquirer->pool->bucket, acquirer->tokens};
    return POOL_OK;
}

void acquirer_withdraw(struct acquirer *acquirer)
{
    struct permit permit;
    enum pool_status status = acquirer_poll(acquirer, &permit);
    if (status == POOL_PENDING)
        pool_dequeue(acquirer->pool, acquirer, ACQUIRER_IDLE);
    else if (status == POOL_OK)
        acquirer->pool->spilled += permit_release(&permit);
}
