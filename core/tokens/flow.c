// The lock-free half of a flow: spending credit and tokens at hand.
#include "core/tokens/flow.h"

#include "core/tokens/refiller.h"

#define DATAGRAM_MAX_BYTES 65536

bool flow_is_inherited(const struct flow *flow)
{
    const struct chain *chain = flow_chain(flow);
    return chain->length > 0 && LOAD_RELAXED(&flow->epoch) !=
                                    (uint8_t)LOAD_RELAXED(&chain->limiters[0]->refiller->epoch);
}

// If not, the locked half has work to do first.
static bool is_open(const struct flow *flow, const struct chain *chain)
{
    return !flow_is_inherited(flow) && chain_is_open(chain);
}

static uint64_t take_credit(struct flow *flow, uint64_t tokens)
{
    uint32_t credit = LOAD_RELAXED(&flow->credit);
    while (credit > 0) {
        uint32_t taken = (uint32_t)min_u64(credit, tokens);
        if (atomic_compare_exchange_weak_explicit(&flow->credit, &credit, credit - taken,
                                                  memory_order_relaxed, memory_order_relaxed))
            return taken;
    }
    return 0;
}

static void add_credit(struct flow *flow, uint64_t tokens)
{
    if (tokens > 0)
        ADD_RELAXED(&flow->credit, (uint32_t)tokens);
}

static uint64_t take_at_hand(struct flow *flow, uint64_t tokens, bool whole)
{
    const struct chain *chain = flow_chain(flow);
    if (!is_open(flow, chain))
        return 0;
    tokens = min_u64(tokens, FLOW_TAKE_MAX);
    uint64_t taken = take_credit(flow, tokens);
    // A waiting flow would only compete with its own request.
    if (taken < tokens && !flow_is_waiting(flow)) {
        enum appetite appetite = taken ? TAKE_ANY : TAKE_PLENTY;
        taken += chain_take(chain, tokens - taken, whole ? TAKE_ALL : appetite);
    }
    if (whole && taken < tokens) {
        add_credit(flow, taken);
        return 0;
    }
    return taken;
}

static uint32_t changes_so_far(const struct flow *flow)
{
    const struct chain *chain = flow_chain(flow);
    return chain->length > 0 ? LOAD_RELAXED(&chain->limiters[0]->refiller->changes) : 0;
}

struct permit flow_borrow(struct flow *flow, uint64_t bytes)
{
    return (struct permit){.bytes = bytes, .flow = flow, .changes = changes_so_far(flow)};
}

struct permit flow_take(struct flow *flow, uint64_t tokens, bool whole)
{
    struct permit permit = flow_borrow(flow, take_at_hand(flow, tokens, whole));
    permit.unclaimed = permit.bytes;
    return permit;
}

// A limit that fell during a call should not stall everybody for what the old one allowed. A bucket
// that no longer covers the call may have shrunk with the limit.
void flow_pay(struct flow *flow, uint64_t held, uint64_t used, bool outgrew_bucket,
              uint32_t changes)
{
    if (outgrew_bucket || changes != changes_so_far(flow))
        used = min_u64(used, max_u64(chain_slice(flow_chain(flow)), DATAGRAM_MAX_BYTES));
    uint64_t debt = used - min_u64(used, held);
    debt -= take_credit(flow, debt);
    if (debt > 0)
        chain_pay(flow_chain(flow), debt);
}

void flow_refund(struct flow *flow, uint64_t tokens)
{
    if (LOAD_RELAXED(&flow->state) == FLOW_FUNDED)
        add_credit(flow, tokens);
    else
        chain_refund(flow_chain(flow), tokens);
}

// A deposit does not expire, so it is never more than small. A larger datagram is promised only
// while the rest of it is at hand too.
static bool put_down_deposit(struct flow *flow, const struct chain *chain, uint64_t lacking)
{
    if (flow_is_waiting(flow))
        return false;
    uint64_t deposit = min_u64(chain_slice(chain), SMALL_BYTES);
    uint64_t taken = chain_take(chain, max_u64(lacking, deposit), TAKE_DEPOSIT);
    if (taken == 0)
        return false;
    add_credit(flow, deposit);
    if (taken > deposit)
        chain_refund(chain, taken - deposit);
    return true;
}

bool flow_is_ready(struct flow *flow)
{
    const struct chain *chain = flow_chain(flow);
    if (!is_open(flow, chain))
        return false;
    if (LOAD_RELAXED(&flow->promise))
        return true;
    uint32_t unit = LOAD_RELAXED(&flow->unit);
    uint32_t credit = LOAD_RELAXED(&flow->credit);
    if (credit < unit && !put_down_deposit(flow, chain, unit - credit))
        return false;
    STORE_RELAXED(&flow->promise, 1);
    return true;
}

bool flow_prepay(struct flow *flow, uint64_t tokens)
{
    uint64_t taken = tokens <= FLOW_TAKE_MAX ? take_at_hand(flow, tokens, true) : 0;
    add_credit(flow, taken);
    return taken == tokens;
}

uint64_t flow_redeem(struct flow *flow)
{
    if (!LOAD_RELAXED(&flow->promise) || !is_open(flow, flow_chain(flow)))
        return 0;
    uint16_t promise = atomic_exchange_explicit(&flow->promise, 0, memory_order_relaxed);
    return promise == UINT16_MAX ? FLOW_TAKE_MAX : promise;
}
