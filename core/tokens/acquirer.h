// A reusable place in a token pool's queue. Its owner allocates it once, so waiting allocates
// nothing.
#ifndef CORE_TOKENS_ACQUIRER_H
#define CORE_TOKENS_ACQUIRER_H

#include "core/tokens/permit.h"

struct token_pool;

enum acquirer_state {
    ACQUIRER_IDLE,
    ACQUIRER_QUEUED,
    ACQUIRER_GRANTED,
    ACQUIRER_REFUSED, // its token pool closed
};

// While it is queued, its fields belong to the token pool. Leaving that state hands them back.
struct acquirer {
    struct acquirer *prev, *next;
    struct token_pool *token_pool;
    // Called once for each request that is funded or refused, with the lock held. It may queue
    // the acquirer again.
    void (*wake)(struct acquirer *acquirer);
    uint64_t tokens;
    uint32_t rank; // for token_pool_restore_order; its owner sets it
    _Atomic uint8_t state;
};

void acquirer_init(struct acquirer *acquirer, void (*wake)(struct acquirer *acquirer));

// Never blocks and needs no lock. TOKENS_OK hands over the permit, after which the acquirer is idle
// again; an idle one answers TOKENS_NONE_ASKED.
enum token_status acquirer_poll(struct acquirer *acquirer, struct permit *permit);

// Locked. Ends a request in any state: it leaves the queue, or its grant is refunded.
void acquirer_withdraw(struct acquirer *acquirer);

#endif
