#include "core/tokens/acquirer.h"

#include "core/tokens/token_pool.h"

void acquirer_init(struct acquirer *acquirer, void (*wake)(struct acquirer *acquirer))
{
    acquirer->prev = acquirer->next = NULL;
    acquirer->token_pool = NULL;
    acquirer->wake = wake;
    acquirer->tokens = 0;
    acquirer->rank = 0;
    STORE_RELAXED(&acquirer->state, ACQUIRER_IDLE);
}

enum token_status acquirer_poll(struct acquirer *acquirer, struct permit *permit)
{
    // Pairs with the release by which the token pool lets go of the acquirer.
    uint8_t state = atomic_load_explicit(&acquirer->state, memory_order_acquire);
    if (state == ACQUIRER_IDLE)
        return TOKENS_NONE_ASKED;
    if (state == ACQUIRER_QUEUED)
        return TOKENS_PENDING;
    STORE_RELAXED(&acquirer->state, ACQUIRER_IDLE);
    if (state == ACQUIRER_REFUSED)
        return TOKENS_POOL_CLOSED;
    *permit = (struct permit){.bytes = acquirer->tokens,
                              .unclaimed = acquirer->tokens,
                              .bucket = &acquirer->token_pool->bucket};
    return TOKENS_OK;
}

void acquirer_withdraw(struct acquirer *acquirer)
{
    struct permit permit;
    enum token_status status = acquirer_poll(acquirer, &permit);
    if (status == TOKENS_PENDING)
        token_pool_dequeue(acquirer->token_pool, acquirer, ACQUIRER_IDLE);
    else if (status == TOKENS_OK)
        acquirer->token_pool->spilled += permit_release(&permit);
}
