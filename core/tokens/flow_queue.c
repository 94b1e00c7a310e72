// The locked half of a flow: its way through the queues of its chain.
#include <utlist.h>

#include "core/tokens/flow.h"
#include "core/tokens/refiller.h"

#define TICK_NS (RATE_RECHECK_NS / 2)
#define ABANDONED_AFTER_TICKS 4
#define THRONG_THREADS 32
#define THRONG_PATIENCE 12        // times the usual
#define THRONG_MEMORY_NS NS_PER_S // longer than one of its threads sleeps

static struct refiller *refiller_of(const struct flow *flow)
{
    return flow_chain(flow)->limiters[0]->refiller;
}

static uint8_t tick_of(const struct refiller *refiller)
{
    return (uint8_t)(refiller->now_ns / TICK_NS);
}

static int patience_of(const struct refiller *refiller)
{
    return refiller_is_thronged(refiller) ? THRONG_PATIENCE : 1;
}

bool flow_is_abandoned(const struct flow *flow)
{
    const struct refiller *refiller = refiller_of(flow);
    return (uint8_t)(tick_of(refiller) - flow->asked_tick) >
               ABANDONED_AFTER_TICKS * patience_of(refiller) &&
           refiller->is_awaited && !refiller->is_awaited(flow);
}

static uint32_t take_all_credit(struct flow *flow)
{
    return atomic_exchange_explicit(&flow->credit, 0, memory_order_relaxed);
}

// Keeps the counts and lists that follow from a flow's state.
static void set_state(struct flow *flow, enum flow_state state)
{
    const struct chain *chain = flow_chain(flow);
    struct refiller *refiller = refiller_of(flow);
    struct acquirer *acquirer = &flow->acquirer;
    enum flow_state old = LOAD_RELAXED(&flow->state);

    if (old == FLOW_FUNDED)
        DL_DELETE(refiller->funded, acquirer);
    if (state == FLOW_FUNDED)
        DL_APPEND(refiller->funded, acquirer);
    refiller->waiting[flow->direction] += (state == FLOW_WAITING) - (old == FLOW_WAITING);
    int joins = (state != FLOW_IDLE) - (old != FLOW_IDLE);
    ADD_RELAXED(&refiller->active, (uint32_t)joins);
    for (unsigned i = 0; joins != 0 && i < chain->length; i++)
        ADD_RELAXED(&chain->limiters[i]->crowd, (uint32_t)joins);
    STORE_RELAXED(&flow->state, state);
}

static void wake_sleepers(struct flow *flow)
{
    ADD_RELAXED(&flow->wakes, 1);
    if (!flow->has_sleepers)
        return;
    refiller_of(flow)->platform->wake(&flow->wakes);
    refiller_of(flow)->sleeping--;
    flow->has_sleepers = false;
}

// `paid` is what the limiters before this one have given for the turn.
static void join_queue(struct flow *flow, uint64_t paid)
{
    const struct chain *chain = flow_chain(flow);
    struct limiter *limiter = chain->limiters[flow->stage];
    uint64_t quantum = limiter_quantum(limiter);
    if (paid < quantum)
        paid += chain_top_up(chain, flow->stage, quantum - paid);
    uint64_t tokens = min_u64(paid, quantum);
    bool was_empty = !limiter->token_pool.queue;
    chain_restore(chain, flow->stage, paid - tokens);
    token_pool_enqueue(&limiter->token_pool, &flow->acquirer, tokens);
    flow->position = limiter->token_pool.enqueued -
                     token_pool_restore_order(&limiter->token_pool, &flow->acquirer);
    if (was_empty)
        refiller_plan(limiter->refiller, limiter, limiter->refiller->now_ns);
}

// A flow takes its place for the next turn as this one ends, not when its program comes back.
// Flows are funded in batches, and an event loop comes back in the order of its descriptors, which
// would give the low ones more turns.
static void take_place(struct flow *flow)
{
    flow->acquirer.rank = ++refiller_of(flow)->ranks;
}

static void begin_turn(struct flow *flow)
{
    const struct chain *chain = flow_chain(flow);
    uint64_t tokens = SLICE_MAX_BYTES;
    for (unsigned i = 0; i < chain->length; i++)
        tokens = min_u64(tokens, limiter_quantum(chain->limiters[i]));
    flow->stage = 0;
    join_queue(flow, tokens);
}

static void finish(struct flow *flow)
{
    struct refiller *refiller = refiller_of(flow);
    STORE_RELAXED(&flow->promise, (uint16_t)min_u64(flow->gathered, UINT16_MAX));
    ADD_RELAXED(&flow->credit, flow->gathered);
    flow->gathered = 0;
    flow->expires_ns = refiller->now_ns + CREDIT_LIFE_NS;
    set_state(flow, FLOW_FUNDED);
    wake_sleepers(flow);
    refiller_tell_funded(refiller, flow);
}

static void on_granted(struct acquirer *acquirer)
{
    struct flow *flow = CONTAINER_OF(acquirer, struct flow, acquirer);
    const struct chain *chain = flow_chain(flow);
    struct permit permit;
    if (acquirer_poll(acquirer, &permit) != TOKENS_OK) {
        flow_cancel(flow);
        return;
    }
    uint32_t granted = (uint32_t)permit_claim_all(&permit);
    if (++flow->stage < chain->length) {
        join_queue(flow, granted);
        return;
    }
    flow->gathered += granted;
    take_place(flow);
    if (flow->gathered < flow->need && !flow_is_abandoned(flow))
        begin_turn(flow);
    else
        finish(flow);
}

static void start_idle(struct flow *flow, const struct chain *chain, enum direction direction)
{
    acquirer_init(&flow->acquirer, on_granted);
    flow->need = flow->gathered = 0;
    flow->direction = direction;
    flow->has_sleepers = false;
    STORE_RELAXED(&flow->credit, 0);
    STORE_RELAXED(&flow->promise, 0);
    STORE_RELAXED(&flow->unit, 1);
    STORE_RELAXED(&flow->state, FLOW_IDLE);
    STORE_RELAXED(&flow->epoch,
                  chain->length ? LOAD_RELAXED(&chain->limiters[0]->refiller->epoch) : 0);
    atomic_store_explicit(&flow->chain, chain, memory_order_release);
}

void flow_init(struct flow *flow, const struct chain *chain, enum direction direction)
{
    STORE_RELAXED(&flow->peer.first, NULL);
    STORE_RELAXED(&flow->peer.tag, 0);
    start_idle(flow, chain, direction);
}

// After a fork, the flow's place and tokens are the parent's. Its promise holds for the child too.
static void leave_parent(struct flow *flow)
{
    if (!flow_is_inherited(flow))
        return;
    bool promised = LOAD_RELAXED(&flow->promise) != 0;
    start_idle(flow, flow_chain(flow), flow->direction);
    STORE_RELAXED(&flow->promise, promised);
}

// Brings the flow and its limiters up to date, and does whatever refilling is overdue.
static void catch_up(struct flow *flow)
{
    const struct chain *chain = flow_chain(flow);
    if (chain->length == 0)
        return;
    struct refiller *refiller = refiller_of(flow);
    int64_t now_ns = refiller->platform->now_ns();
    leave_parent(flow);
    for (unsigned i = 0; i < chain->length; i++) {
        struct limiter *limiter = chain->limiters[i];
        bool changed = !limiter_is_current(limiter);
        limiter_refresh(limiter);
        if (changed && limiter->token_pool.queue)
            refiller_plan(refiller, limiter, now_ns);
    }
    refiller_step(refiller, now_ns);
}

static void request(struct flow *flow, uint64_t tokens)
{
    uint32_t need = (uint32_t)min_u64(tokens, FLOW_TAKE_MAX);
    flow->gathered += take_all_credit(flow);
    flow->asked_tick = tick_of(refiller_of(flow));
    if (flow_is_waiting(flow)) {
        flow->need = need > flow->need ? need : flow->need;
        return;
    }
    flow->need = need;
    if (LOAD_RELAXED(&flow->state) == FLOW_IDLE)
        take_place(flow);
    set_state(flow, FLOW_WAITING);
    begin_turn(flow);
    refiller_step(refiller_of(flow), refiller_of(flow)->now_ns);
}

struct permit flow_acquire(struct flow *flow, uint64_t tokens, bool whole)
{
    catch_up(flow);
    // Another thread may spend what a request gains at once, so only a queued one ends the loop.
    for (;;) {
        struct permit permit = flow_take(flow, tokens, whole);
        if (permit.bytes > 0 || tokens == 0)
            return permit;
        request(flow, whole ? tokens : 1);
        if (flow_is_waiting(flow))
            return permit;
        catch_up(flow);
    }
}

bool flow_acquire_readiness(struct flow *flow)
{
    catch_up(flow);
    if (flow_is_ready(flow))
        return true;
    request(flow, LOAD_RELAXED(&flow->unit));
    return !flow_is_waiting(flow);
}

uint32_t flow_prepare_sleep(struct flow *flow)
{
    struct refiller *refiller = refiller_of(flow);
    refiller->sleeping += !flow->has_sleepers;
    if (refiller->sleeping > THRONG_THREADS)
        refiller->thronged_until_ns = refiller->now_ns + THRONG_MEMORY_NS;
    flow->has_sleepers = true;
    return LOAD_RELAXED(&flow->wakes);
}

int64_t flow_estimate_ns(const struct flow *flow)
{
    const struct chain *chain = flow_chain(flow);
    if (!flow_is_waiting(flow))
        return 0;
    const struct limiter *limiter = chain->limiters[flow->stage];
    return min_i64(limiter_estimate_ns(limiter, flow->position),
                   limiter->refiller->now_ns +
                       (int64_t)limiter->recheck_ns * patience_of(limiter->refiller));
}

void flow_give_up(struct flow *flow)
{
    flow->need = 0;
}

// The tokens go back to the sources rather than the buckets. The flow may still make a call on
// debt, and these must be there to settle it instead of funding the next in line.
void flow_cancel(struct flow *flow)
{
    const struct chain *chain = flow_chain(flow);
    if (chain->length == 0)
        return;
    leave_parent(flow);
    if (flow_is_waiting(flow)) {
        struct limiter *limiter = chain->limiters[flow->stage];
        acquirer_withdraw(&flow->acquirer);
        chain_restore(chain, flow->stage, flow->acquirer.tokens);
        refiller_plan(limiter->refiller, limiter, limiter->refiller->now_ns);
    }
    chain_restore(chain, chain->length, (uint64_t)flow->gathered + take_all_credit(flow));
    flow->gathered = 0;
    set_state(flow, FLOW_IDLE);
    wake_sleepers(flow);
}

void flow_rebind(struct flow *flow, const struct chain *chain)
{
    flow_cancel(flow);
    start_idle(flow, chain, flow->direction);
}
