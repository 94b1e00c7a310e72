// One direction of one socket: the unit that takes turns.
//
// A flow that finds no tokens at hand queues for a quantum at each limiter of its chain, whatever
// the size of its call, and repeats that until it has what it needs. The result is its credit,
// which its next calls spend. So flows get equal bytes, not equal calls.
//
// The request belongs to the flow, not to a caller. Any number of threads and signal handlers may
// wait on it, and may vanish without a word: credit that goes unused expires.
#ifndef CORE_TOKENS_FLOW_H
#define CORE_TOKENS_FLOW_H

#include "core/tokens/chain.h"
#include "core/tokens/peer_totals.h"

#define CREDIT_LIFE_NS (25 * NS_PER_MS)

// The most that one call takes or waits for.
#define FLOW_TAKE_MAX (UINT32_C(1) << 30)

#define WELL_FILLED_BYTES (UINT64_C(128) * SMALL_BYTES)

enum flow_state {
    FLOW_IDLE,
    FLOW_WAITING, // its acquirer is queued at limiters[stage]
    FLOW_FUNDED,  // its acquirer is in the refiller's `funded` list
};

// The atomic fields may be used without the lock.
struct flow {
    struct acquirer acquirer;
    const struct chain *_Atomic chain;
    struct peer_mark peer; // kept when it is rebound
    union {
        uint64_t position;  // waiting: its place in the queue
        int64_t expires_ns; // funded
    };
    _Atomic uint32_t credit;  // paid for, not yet used
    _Atomic uint32_t wakes;   // sleepers wait for this to change
    uint32_t need;            // the request ends once `gathered` reaches this
    uint32_t gathered;        // paid for in the turns so far
    _Atomic uint16_t promise; // not 0: it was funded or called ready, so its next call must move
    _Atomic uint16_t unit;    // what its calls need at least: 1, or the size of a datagram
    _Atomic uint8_t epoch;    // the low bits of the refiller's
    _Atomic uint8_t state;
    uint8_t asked_tick; // when a caller last asked for it
    uint8_t stage : 5;  // the limiters before it have each paid what the acquirer now asks for
    uint8_t direction : 1;
    bool has_sleepers : 1;
};

// `chain` must outlive the flow.
void flow_init(struct flow *flow, const struct chain *chain, enum direction direction);

static inline const struct chain *flow_chain(const struct flow *flow)
{
    return atomic_load_explicit(&flow->chain, memory_order_acquire);
}

static inline void flow_set_unit(struct flow *flow, uint64_t bytes)
{
    STORE_RELAXED(&flow->unit, (uint16_t)min_u64(bytes, UINT16_MAX));
}

// A flow that comes from before a fork holds the parent's place and tokens.
bool flow_is_inherited(const struct flow *flow);

static inline bool flow_is_waiting(const struct flow *flow)
{
    return LOAD_RELAXED(&flow->state) == FLOW_WAITING;
}

// Without the lock.

// While the bucket is well filled, small calls take from it a deposit at a time. That spares
// threads most of their fights over its cache line. False if it took nothing.
ALWAYS_INLINE bool flow_try_spend_deposit(struct flow *flow, struct bucket *bucket, uint64_t bytes)
{
    if (bytes - 1 >= SMALL_BYTES / 2 || bucket_balance(bucket) < WELL_FILLED_BYTES)
        return false;
    uint32_t credit = LOAD_RELAXED(&flow->credit);
    if (LIKELY(credit >= bytes))
        return atomic_compare_exchange_weak_explicit(&flow->credit, &credit,
                                                     credit - (uint32_t)bytes, memory_order_relaxed,
                                                     memory_order_relaxed);
    if (!bucket_take(bucket, SMALL_BYTES))
        return false;
    ADD_RELAXED(&flow->credit, SMALL_BYTES - (uint32_t)bytes);
    return true;
}

// The fast path of a send, where `limiter` alone decides: one compare-and-swap, all or nothing.
ALWAYS_INLINE bool flow_try_take(struct flow *flow, struct limiter *limiter, uint64_t bytes,
                                 struct permit *permit)
{
    struct bucket *bucket = &limiter->token_pool.bucket;
    if (flow_try_spend_deposit(flow, bucket, bytes))
        *permit = (struct permit){.bytes = bytes, .unclaimed = bytes, .bucket = bucket};
    else if (!LIKELY(token_pool_try_acquire(&limiter->token_pool, bytes, permit) == TOKENS_OK))
        return false;
    permit->flow = flow;
    return true;
}

// The same for a call that pays afterwards, so that it holds no tokens while its peer is silent.
ALWAYS_INLINE bool flow_try_borrow(struct flow *flow, struct limiter *limiter, uint64_t bytes,
                                   struct permit *permit)
{
    *permit = (struct permit){.bytes = bytes, .bucket = &limiter->token_pool.bucket, .flow = flow};
    return LIKELY(bucket_balance(permit->bucket) >= bytes);
}

// A permit from credit and tokens at hand: for up to `tokens`, or with `whole` for all or none.
struct permit flow_take(struct flow *flow, uint64_t tokens, bool whole);

// A permit without tokens, for a call that must move now. What it claims becomes a debt.
struct permit flow_borrow(struct flow *flow, uint64_t bytes);

// True if the next call will move. It puts down a small deposit to be sure of that.
bool flow_is_ready(struct flow *flow);

// Turns `tokens` at hand into credit, all or none.
bool flow_prepay(struct flow *flow, uint64_t tokens);

// Ends the flow's promise and returns its size. If there was one and flow_take gives nothing, the
// credit has expired, and the caller may borrow for one small call.
uint64_t flow_redeem(struct flow *flow);

// The rest is locked, and in flow_queue.c.

// Like flow_take, but a flow that gets nothing is left waiting. Once it is funded, `wakes` changes
// and the refiller's `on_funded` is called.
struct permit flow_acquire(struct flow *flow, uint64_t tokens, bool whole);

// Like flow_is_ready, but a flow that is not ready is left waiting.
bool flow_acquire_readiness(struct flow *flow);

// Asks for the platform's `wake` on funding. Returns the value of `wakes` to sleep on.
uint32_t flow_prepare_sleep(struct flow *flow);

// When a waiter that cannot be woken should look again.
int64_t flow_estimate_ns(const struct flow *flow);

// A caller stopped waiting. The flow keeps its place, for a retry, but for one more turn only.
void flow_give_up(struct flow *flow);

// Whether a waiting flow's callers have all vanished. They renew the request each time they look,
// which is about every RATE_RECHECK_NS outside a throng. An abandoned flow gathers no further
// turns.
bool flow_is_abandoned(const struct flow *flow);

// Withdraws the request, returns all unused tokens and wakes the sleepers. The flow is then idle,
// and may be freed or used again.
void flow_cancel(struct flow *flow);

// Cancels the flow and moves it to another chain, where its promise does not hold.
void flow_rebind(struct flow *flow, const struct chain *chain);

#endif
