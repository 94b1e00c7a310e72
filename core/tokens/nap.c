#include "core/tokens/nap.h"

#include "core/tokens/refiller.h"

#define RIVAL_MEMORY_NS NS_PER_S
#define STEP_EVERY_NS (4 * RATE_RECHECK_NS)
// Only the burst makes a late wake-up good, so it must hold this many turns.
#define TURNS_IN_BURST_MIN 4
// A new limit does not cut a nap short, and only the queue shortens a crowd's long turns again.
#define NAP_MAX_NS (2 * SLICE_MAX_NS)

// What due_ns answers in place of a time.
#define UNSUITED LONG_AGO_NS
#define ANY_TIME (LONG_AGO_NS + 1)
#define RIVALLED NEVER_NS

static int64_t due_at_ns(struct limiter *limiter, uint64_t turn, uint64_t credit, int64_t now_ns)
{
    struct pace pace = {LOAD_RELAXED(&limiter->rate), LOAD_RELAXED(&limiter->depth_ns)};
    if (pace.rate == RATE_UNLIMITED)
        return ANY_TIME;
    // `auto` steers by the time that flows spend in the queue.
    if (pace.rate == RATE_PAUSED || LOAD_RELAXED(&limiter->is_auto) ||
        duration_rounded_up_ns(turn, pace.rate) >
            min_i64(pace.depth_ns / TURNS_IN_BURST_MIN, NAP_MAX_NS))
        return UNSUITED;
    int64_t slack_ns = supply_lone_slack_ns(&limiter->supply, pace, now_ns);
    if (slack_ns < 0 || now_ns < LOAD_RELAXED(&limiter->crowded_until_ns))
        return RIVALLED;
    uint64_t held = min_u64(credit + bucket_balance(&limiter->token_pool.bucket), turn);
    return now_ns - slack_ns + duration_rounded_up_ns(turn - held, pace.rate);
}

// A burst of a second or more asks for few wake-ups. The second slice waits in the source, so it
// counts against that burst. At very low rates the default burst is as long, and asks for nothing.
static uint64_t turn_of(const struct chain *chain)
{
    for (unsigned i = 0; i < chain->length; i++) {
        const struct limiter *limiter = chain->limiters[i];
        if (LOAD_RELAXED(&limiter->rate) != RATE_UNLIMITED &&
            (LOAD_RELAXED(&limiter->depth_ns) < NS_PER_S ||
             LOAD_RELAXED(&limiter->slice) < SLICE_WORTHWHILE_BYTES))
            return chain_slice(chain);
    }
    return 2 * chain_slice(chain);
}

// When every limiter has a turn for the flow. That stays the same until somebody takes tokens.
static int64_t due_ns(const struct flow *flow, int64_t now_ns, struct limiter **slowest)
{
    const struct chain *chain = flow_chain(flow);
    uint64_t turn = turn_of(chain);
    int64_t latest_ns = UNSUITED;
    for (unsigned i = 0; i < chain->length; i++) {
        struct limiter *limiter = chain->limiters[i];
        int64_t time_ns = limiter_is_current(limiter)
                              ? due_at_ns(limiter, turn, LOAD_RELAXED(&flow->credit), now_ns)
                              : UNSUITED;
        if (time_ns == UNSUITED)
            return UNSUITED;
        if (time_ns > latest_ns)
            *slowest = limiter;
        latest_ns = max_i64(latest_ns, time_ns);
    }
    return latest_ns;
}

// A step also follows what has become of the pools, which nobody else would do now.
static void step_at_times(struct refiller *refiller, int64_t now_ns)
{
    if (now_ns - LOAD_RELAXED(&refiller->nap_stepped_ns) < STEP_EVERY_NS)
        return;
    STORE_RELAXED(&refiller->nap_stepped_ns, now_ns);
    refiller->platform->lock();
    refiller_step(refiller, now_ns);
    refiller->platform->unlock();
}

bool nap_begin(struct nap *nap, const struct flow *flow, enum direction direction, uint64_t tokens,
               int64_t deadline_ns)
{
    const struct chain *chain = flow_chain(flow);
    if (chain->length == 0)
        return false;
    struct refiller *refiller = chain->limiters[0]->refiller;
    uint32_t own = LOAD_RELAXED(&flow->state) == FLOW_FUNDED;
    if (LOAD_RELAXED(&refiller->active) > own || flow_is_inherited(flow) ||
        tokens > chain_slice(chain))
        return false;

    struct nap_place *place = &refiller->naps[direction];
    struct limiter *slowest = NULL;
    int64_t now_ns = refiller->platform->now_ns();
    step_at_times(refiller, now_ns);
    int64_t until_ns = due_ns(flow, now_ns, &slowest);
    int64_t taken_ns = LOAD_RELAXED(&place->taken_until_ns);
    if (until_ns == RIVALLED || taken_ns > now_ns)
        STORE_RELAXED(&place->barred_until_ns, now_ns + RIVAL_MEMORY_NS);
    if (until_ns == RIVALLED || until_ns <= now_ns || until_ns > deadline_ns || taken_ns > now_ns ||
        now_ns < LOAD_RELAXED(&place->barred_until_ns) ||
        !atomic_compare_exchange_strong(&place->taken_until_ns, &taken_ns, until_ns))
        return false;
    *nap = (struct nap){flow, slowest, direction, now_ns, until_ns};
    return true;
}

void nap_end(struct nap *nap)
{
    struct refiller *refiller = nap->slowest->refiller;
    struct nap_place *place = &refiller->naps[nap->direction];
    struct limiter *tally = nap->slowest->tally;
    int64_t now_ns = refiller->platform->now_ns();
    uint64_t waited_ns = (uint64_t)max_i64(now_ns - nap->began_ns, 0);
    refiller_count_wait(refiller, nap->direction, waited_ns);
    if (tally)
        ADD_RELAXED(&tally->source->waited_ns, waited_ns);

    if (due_ns(nap->flow, now_ns, &nap->slowest) > nap->until_ns)
        STORE_RELAXED(&place->barred_until_ns, now_ns + RIVAL_MEMORY_NS);
    atomic_compare_exchange_strong(&place->taken_until_ns, &nap->until_ns, 0);
    nap->flow = NULL;
}
