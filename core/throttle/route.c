#include "core/throttle/route.h"

#include "core/throttle/main_rate.h"
#include "core/throttle/throttle.h"

#include <string.h>

typedef struct limiter_pair *pair_list[POOLS_MAX][SOCKET_LIMITS];

// A direction as it is worked out, before it replaces the one in use.
struct plan {
    struct chain chain;
    unsigned pools;
    bool has_schedule;
    bool counts_peers;
    unsigned counter_count;
    _Atomic uint64_t *counters[POOLS_MAX];
};

// Without memory for a rule that was set in mid-run, its peers get the main limit.
static struct limiter *rule_limiter(struct throttle *throttle, struct pool_view *view, int rule,
                                    enum direction direction)
{
    if (!view->rules)
        view->rules = arena_map(pool_view_rule_room(view) * sizeof *view->rules);
    if (!view->rules)
        return &view->main[direction];
    struct lazy_limiters *limiters = &view->rules[rule];
    if (!LOAD_RELAXED(&limiters->ready)) {
        for (int each = UP; each < DIRECTIONS; each++)
            limiter_init(&limiters->limiter[each],
                         &book_sources(pool_view_book(view), (size_t)rule)[each],
                         &throttle->refiller);
        if (view->job.share.job)
            pool_view_share(view, limiters->limiter,
                            job_board_lane_of_rule(view->job.share.board, (unsigned)rule));
        // Release, for throttle_flush and a forked child, which look without the lock.
        atomic_store_explicit(&limiters->ready, true, memory_order_release);
    }
    return &limiters->limiter[direction];
}

// A limit that is off joins the chain only if it can change.
static void add_limiter(struct plan *plan, struct limiter *limiter, bool can_change)
{
    if (can_change || LOAD_RELAXED(&limiter->source->rate) != RATE_UNLIMITED)
        plan->chain.limiters[plan->chain.length++] = limiter;
}

#define JOB_OWN_RATE 0

// NULL without memory.
static struct limiter *job_limiter(struct throttle *throttle, struct pool_view *view,
                                   unsigned place, struct rate_source sources[DIRECTIONS],
                                   enum direction direction)
{
    if (!view->of_job)
        view->of_job =
            arena_map((TIME_INSIDE_RULES + pool_view_rule_room(view)) * sizeof *view->of_job);
    if (!view->of_job)
        return NULL;
    struct lazy_limiters *limiters = &view->of_job[place];
    unsigned time =
        place < JOB_TIMES ? place : TIME_INSIDE_RULES + place % (JOB_TIMES - TIME_INSIDE_RULES);
    for (int each = UP; each < DIRECTIONS && !LOAD_RELAXED(&limiters->ready); each++) {
        struct limiter *limiter = &limiters->limiter[each];
        limiter_init(limiter, &sources[each], &throttle->refiller);
        if (place == JOB_OWN_RATE)
            continue;
        limiter->tally = NULL;
        if (view->job.record)
            STORE_RELAXED(&limiter->supply.spent_until_ns,
                          &view->job.record->spent_until_ns[time][each]);
    }
    atomic_store_explicit(&limiters->ready, true, memory_order_release);
    return &limiters->limiter[direction];
}

static bool is_inside(const struct route *route, unsigned pool)
{
    return route->inside.pools >> pool & 1;
}

static void add_pool(struct plan *plan, const struct route *route, unsigned index, int rule,
                     enum direction direction)
{
    struct throttle *throttle = route->throttle;
    struct pool_view *view = &throttle->pools[index];
    if (!book_gives_rate(pool_view_book(view), rule, direction))
        rule = POLICY_NO_RULE;
    bool has_schedule = rule == POLICY_NO_RULE && view->policy->schedule.count > 0;
    struct limiter *limiter =
        rule < 0 ? &view->main[direction] : rule_limiter(throttle, view, rule, direction);
    struct limiter *other;
    if (route->shape >> (SHAPE_OWN_RATE + index) & 1 &&
        (other =
             job_limiter(throttle, view, is_inside(route, index) ? TIME_INSIDE_OWN : JOB_OWN_RATE,
                         view->job.record->own, direction)))
        add_limiter(plan, other, true);
    if (is_inside(route, index)) {
        other = job_limiter(throttle, view, rule < 0 ? TIME_INSIDE_MAIN : TIME_INSIDE_RULES + rule,
                            limiter->source - direction, direction);
        limiter = other ? other : limiter;
    } else {
        plan->pools |= 1U << index;
        plan->counters[plan->counter_count++] = &limiter->source->bytes;
        // Until the quota is spent, this limiter holds nothing back but for a pause.
        if (throttle->quotas.slow[index] &&
            !(route->shape >> (SHAPE_UNCOUNTED(direction) + index) & 1))
            add_limiter(plan, &view->after_quota[direction], true);
    }
    add_limiter(plan, limiter, view->shared || has_schedule);
    plan->has_schedule |= has_schedule;
}

static bool is_lifted(const struct route *route, unsigned pool)
{
    return is_inside(route, pool) && route->inside.is_accepted;
}

static uint32_t shape_of(const struct route *route, unsigned pool)
{
    return (uint32_t)route->shape >> pool * SHAPE_BITS;
}

// A pool's exceptions free a peer from that pool alone, so that a job cannot exempt itself from a
// launcher around it.
static void make_plan(struct plan *plan, const struct route *route, enum direction direction,
                      pair_list pairs, const int rules[POOLS_MAX])
{
    struct throttle *throttle = route->throttle;
    *plan = (struct plan){0};
    for (int limit = 0; limit < SOCKET_LIMITS; limit++) {
        for (unsigned i = 0; i < throttle->pool_count; i++) {
            if (!pairs[i][limit] || rules[i] == POLICY_EXEMPT ||
                (is_lifted(route, i) && limit != PER_CLIENT))
                continue;
            plan->counts_peers |= limit != PER_CONN;
            bool is_replaced =
                limit == PER_CLIENT && !is_lifted(route, i) &&
                book_gives_rate(pool_view_book(&throttle->pools[i]), rules[i], direction);
            if (shape_of(route, i) & shape_bit(limit, direction) && !is_replaced)
                add_limiter(plan, &pairs[i][limit]->limiter[direction], true);
        }
    }
    for (unsigned i = 0; i < throttle->pool_count; i++)
        if (rules[i] != POLICY_EXEMPT && !is_lifted(route, i))
            add_pool(plan, route, i, rules[i], direction);
}

static bool has_same_limiters(const struct chain *a, const struct chain *b)
{
    for (unsigned i = 0; i < a->length; i++)
        if (a->limiters[i] != b->limiters[i])
            return false;
    return a->length == b->length;
}

// Entries past the end keep their old limiters, for a call that read the old length.
static void adopt_plan(struct route *route, enum direction direction, const struct plan *plan)
{
    struct chain *chain = &route->chain[direction];
    struct route_direction *side = &route->direction[direction];
    if (!has_same_limiters(&plan->chain, chain)) {
        for (unsigned i = 0; i < plan->chain.length; i++)
            chain->limiters[i] = plan->chain.limiters[i];
        atomic_signal_fence(memory_order_release);
        chain->length = plan->chain.length;
    }
    side->exempt = plan->counter_count == 0 && route->throttle->pool_count > 0;
    for (unsigned i = 0; i < plan->counter_count; i++)
        side->counters[i] = plan->counters[i];
    if (side->exempt)
        side->counters[0] = &route->throttle->exempt_bytes[direction];
    atomic_store_explicit(&side->counter_count,
                          plan->counter_count + side->exempt +
                              (plan->counts_peers ? COUNTS_PEERS : 0) +
                              (route->refiller->summed_count > 0 ? COUNTS_JOBS : 0),
                          memory_order_release);
    STORE_RELAXED(&side->pools, plan->pools);
    bool is_simple = chain->length == 1 && !plan->has_schedule;
    atomic_store_explicit(&side->shortcut, is_simple ? chain->limiters[0] : NULL,
                          memory_order_release);
}

void route_look_up(const struct throttle *throttle, const struct endpoint *peer,
                   int rules[POOLS_MAX])
{
    for (unsigned i = 0; i < POOLS_MAX; i++)
        rules[i] = peer && i < throttle->pool_count
                       ? book_look_up(pool_view_book(&throttle->pools[i]), peer)
                       : POLICY_NO_RULE;
}

// A spare route has the spare pairs for every limit, since it is never aimed.
static struct limiter_pair *first_pair(struct route *route, unsigned pool, enum socket_limit limit)
{
    struct throttle *throttle = route->throttle;
    bool is_spare = route == &throttle->spare_route;
    if (!shape_has(shape_of(route, pool), limit) || (limit != PER_CONN && !is_spare))
        return NULL;
    struct socket_limits *limits = throttle_socket_limits(throttle, pool);
    return is_spare ? socket_limits_spare(limits, limit)
                    : peers_hold(&throttle->peers, limits, limit, NULL);
}

static struct route *lead_through_main(struct route *route, struct throttle *throttle,
                                       uint64_t shape)
{
    int rules[POOLS_MAX];
    pair_list pairs;
    route_look_up(throttle, NULL, rules);
    route->throttle = throttle;
    route->refiller = &throttle->refiller;
    route->pools_with_quota = &throttle->pools_with_quota;
    route->counted =
        throttle->counted && (!route->inside.is_accepted ||
                              (~route->inside.pools & ((1U << throttle->pool_count) - 1)) != 0);
    route->shape = shape;
    route->missed_callers = 0;
    for (unsigned i = 0; i < POOLS_MAX; i++)
        for (int limit = 0; limit < SOCKET_LIMITS; limit++)
            pairs[i][limit] = first_pair(route, i, limit);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct plan plan;
        for (unsigned i = 0; i < CHAIN_MAX; i++)
            if (!route->chain[direction].limiters[i])
                route->chain[direction].limiters[i] = &throttle->pools[0].main[direction];
        route->direction[direction].aimed = false;
        memcpy(route->direction[direction].pairs, pairs, sizeof pairs);
        make_plan(&plan, route, direction, pairs, rules);
        adopt_plan(route, direction, &plan);
    }
    return route;
}

static bool depends_on_peer(const struct throttle *throttle, uint32_t shape)
{
    for (unsigned i = 0; i < throttle->pool_count; i++, shape >>= SHAPE_BITS) {
        const struct policy *policy = throttle->pools[i].policy;
        if (book_size(pool_view_book(&throttle->pools[i])) > 0 || policy->except.count > 0 ||
            shape_has(shape, PER_HOST) || shape_has(shape, PER_CLIENT))
            return true;
    }
    return false;
}

static struct route *spare_route(struct throttle *throttle, uint64_t shape)
{
    struct route *route = &throttle->spare_route;
    log_line(LEVEL_ERROR, "out of memory: a socket gets the main limit, whatever its peer");
    if (!route->throttle)
        lead_through_main(route, throttle, shape);
    route->shape = shape; // flows wait in its chains, which must stay as they are
    return route;
}

static struct route *open_route(struct throttle *throttle, struct inside inside)
{
    uint64_t shape = throttle_shape(throttle);
    bool needs_peer = depends_on_peer(throttle, (uint32_t)shape);
    if (!needs_peer && shape == 0 && inside.pools == 0)
        return throttle->common.throttle ? &throttle->common
                                         : lead_through_main(&throttle->common, throttle, 0);
    struct route *route = slab_alloc(&throttle->routes);
    if (!route)
        return spare_route(throttle, shape);
    route->needs_peer = needs_peer;
    route->inside = inside;
    return lead_through_main(route, throttle, shape);
}

struct route *route_open(struct throttle *throttle)
{
    return open_route(throttle, (struct inside){0});
}

static void release_pairs(struct throttle *throttle, pair_list pairs, enum socket_limit first)
{
    for (unsigned i = 0; i < throttle->pool_count; i++)
        for (int limit = first; limit < SOCKET_LIMITS; limit++)
            peers_release(&throttle->peers, &throttle->socket_limits[i], limit, pairs[i][limit]);
}

void route_close(struct route *route)
{
    struct throttle *throttle = route->throttle;
    if (route == &throttle->common || route == &throttle->spare_route)
        return;
    release_pairs(throttle, route->direction[UP].pairs, PER_CONN);
    release_pairs(throttle, route->direction[DOWN].pairs, PER_HOST);
    slab_free(&throttle->routes, route);
}

bool route_is_stale(const struct route *route)
{
    return route->shape != throttle_shape(route->throttle);
}

bool route_is_aimed_at(const struct route *route, enum direction direction,
                       const struct endpoint *peer)
{
    const struct route_direction *side = &route->direction[direction];
    return !route->needs_peer || (side->aimed && memcmp(&side->peer, peer, sizeof *peer) == 0);
}

// A bit for each pool with a PER_CLIENT that applies. A peer that has had the direction to itself
// for long is remembered afresh as it loses it.
static uint8_t find_client_pools(const struct route *route, enum direction direction,
                                 const struct endpoint *peer, enum peer_role role)
{
    const struct route_direction *side = &route->direction[direction];
    unsigned pools = 0;
    for (unsigned i = 0; i < route->throttle->pool_count; i++) {
        if (!shape_has(shape_of(route, i), PER_CLIENT))
            continue;
        struct socket_limits *limits = throttle_socket_limits(route->throttle, i);
        if (side->aimed && side->role == PEER_ROLE_UNKNOWN)
            peers_remember(limits, &side->peer, side->client_pools >> i & 1);
        // Where nobody noted who wrote first, a stranger counts as if it were writing now.
        enum direction first = route->missed_callers >> i & 1 ? DOWN : direction;
        if (role == PEER_ROLE_UNKNOWN ? peers_wrote_first(limits, peer, first)
                                      : role == PEER_IS_CLIENT)
            pools |= 1U << i;
    }
    return (uint8_t)pools;
}

static struct limiter_pair *hold_peer(const struct route *route, unsigned pool,
                                      enum socket_limit limit, const struct endpoint *peer)
{
    struct throttle *throttle = route->throttle;
    uint8_t client[16];
    address_of_client(peer->address, client);
    return shape_has(shape_of(route, pool), limit)
               ? peers_hold(&throttle->peers, throttle_socket_limits(throttle, pool), limit,
                            limit == PER_CLIENT ? client : peer->address)
               : NULL;
}

bool route_aim(struct route *route, struct flow *flow, const struct endpoint *peer,
               enum peer_role role)
{
    enum direction direction = flow->direction;
    struct route_direction *side = &route->direction[direction];
    if (!route->needs_peer)
        route_mark_peer(route, direction, peer->address, &flow->peer);
    if (route_is_aimed_at(route, direction, peer))
        return false;
    int rules[POOLS_MAX];
    route_look_up(route->throttle, peer, rules);
    side->client_pools = find_client_pools(route, direction, peer, role);
    pair_list old_pairs;
    memcpy(old_pairs, side->pairs, sizeof old_pairs);
    for (unsigned i = 0; i < route->throttle->pool_count; i++) {
        bool applies = rules[i] != POLICY_EXEMPT;
        side->pairs[i][PER_HOST] = applies ? hold_peer(route, i, PER_HOST, peer) : NULL;
        side->pairs[i][PER_CLIENT] =
            applies && side->client_pools >> i & 1 ? hold_peer(route, i, PER_CLIENT, peer) : NULL;
    }

    struct plan plan;
    make_plan(&plan, route, direction, side->pairs, rules);
    bool changes = !has_same_limiters(&plan.chain, &route->chain[direction]);
    if (changes)
        flow_cancel(flow); // while the chain is still the one that it drew from
    adopt_plan(route, direction, &plan);
    if (changes)
        flow_rebind(flow, &route->chain[direction]);
    release_pairs(route->throttle, old_pairs, PER_HOST);
    route_mark_peer(route, direction, peer->address, &flow->peer);
    side->peer = *peer;
    side->role = (uint8_t)role;
    side->aimed = true;
    return changes;
}

// A socket that was reported ready keeps that promise.
static void move_flow(struct flow *flow, const struct route *old, struct route *route)
{
    const struct route_direction *side = &old->direction[flow->direction];
    uint16_t promise = LOAD_RELAXED(&flow->promise);
    flow_rebind(flow, &route->chain[flow->direction]);
    if (side->aimed)
        route_aim(route, flow, &side->peer, side->role);
    STORE_RELAXED(&flow->promise, promise != 0);
}

struct route *route_turn_inside(struct route *route, struct flow *up, struct flow *down,
                                struct inside inside)
{
    struct route *successor = open_route(route->throttle, inside);
    successor->missed_callers = route->missed_callers;
    for (unsigned i = 0; i < POOLS_MAX; i++)
        if (!shape_has(shape_of(route, i), PER_CLIENT) &&
            shape_has(shape_of(successor, i), PER_CLIENT))
            successor->missed_callers |= 1U << i;
    move_flow(up, route, successor);
    move_flow(down, route, successor);
    route_close(route);
    return successor;
}

struct route *route_renew(struct route *route, struct flow *up, struct flow *down)
{
    return route_turn_inside(route, up, down, route->inside);
}

static bool is_counted_in(const struct route_direction *side, const struct rate_source *source)
{
    for (unsigned i = LOAD_RELAXED(&side->counter_count) % COUNTS_PEERS; i > 0; i--)
        if (side->counters[i - 1] == &source->bytes)
            return true;
    return false;
}

unsigned route_auto_pools(const struct route *route, enum direction direction)
{
    unsigned pools = 0;
    for (unsigned i = 0; i < route->throttle->pool_count; i++) {
        struct pool_view *view = &route->throttle->pools[i];
        bool is_auto = main_rate_is_auto(view->pool_state, direction);
        limiter_set_auto(&view->main[direction], is_auto, direction);
        if (is_auto) {
            const struct auto_rate *state = &view->pool_state->auto_pair.way[direction];
            STORE_RELAXED(&view->main[direction].sees_queue, auto_rate_sees_queue(state));
            STORE_RELAXED(&view->main[direction].free_bytes, LOAD_RELAXED(&state->free_bytes));
        }
        if (is_auto &&
            is_counted_in(&route->direction[direction], &view->pool_state->main[direction]))
            pools |= 1U << i;
    }
    return pools;
}
