#include "core/throttle/route.h"

#include "core/throttle/throttle.h"

#include <string.h>

_Static_assert(CHAIN_MAX >= 2 + 2 * SCOPES_MAX, "two allowances, and two links for each scope");

// A direction as it is worked out, before it replaces the one in use.
struct plan {
    struct chain chain;
    unsigned quotas;
    bool has_schedule;
    unsigned counter_count;
    _Atomic uint64_t *counters[SCOPES_MAX];
};

static struct limiter *rule_limiter(struct throttle *throttle, struct scope *scope, int rule,
                                    enum direction direction)
{
    struct rule_limiters *limiters = &scope->rules[rule];
    if (!LOAD_RELAXED(&limiters->ready)) {
        for (int each = UP; each < DIRECTIONS; each++)
            limiter_init(&limiters->limiter[each], &scope->ledger->rules[rule][each],
                         &throttle->refiller);
        // Release, for throttle_flush and a forked child, which look without the lock.
        atomic_store_explicit(&limiters->ready, true, memory_order_release);
    }
    return &limiters->limiter[direction];
}

// A limit that is off gets a link only if it can change.
static void add_link(struct plan *plan, struct limiter *limiter, bool can_change)
{
    if (can_change || LOAD_RELAXED(&limiter->source->rate) != RATE_UNLIMITED)
        plan->chain.link[plan->chain.length++] = limiter;
}

static void add_scope(struct plan *plan, struct throttle *throttle, unsigned index, int rule,
                      enum direction direction)
{
    struct scope *scope = &throttle->scopes[index];
    bool has_schedule = rule == POLICY_NO_RULE && scope->policy->schedule.count > 0;
    struct limiter *limiter = rule == POLICY_NO_RULE
                                  ? &scope->main[direction]
                                  : rule_limiter(throttle, scope, rule, direction);
    if (quota_is_set(&scope->ledger->quota))
        plan->quotas |= 1U << index;
    if (quota_has_rate(&scope->ledger->quota))
        add_link(plan, &scope->after_quota[direction], true);
    add_link(plan, limiter, scope->shared || has_schedule);
    plan->has_schedule |= has_schedule;
    plan->counters[plan->counter_count++] = &limiter->source->bytes;
}

static bool has_terms(const struct throttle *throttle, const int rules[SCOPES_MAX])
{
    for (unsigned i = 0; i < throttle->scope_count; i++)
        if (throttle->scopes[i].has_terms && rules[i] != POLICY_EXEMPT)
            return true;
    return false;
}

// A pool's exceptions free a peer from that pool alone, so that a job cannot exempt itself from a
// launcher around it.
static void make_plan(struct plan *plan, const struct route *route, enum direction direction,
                      struct allowance *peer_allowance, const int rules[SCOPES_MAX])
{
    struct throttle *throttle = route->throttle;
    *plan = (struct plan){0};
    if (route->connection && has_terms(throttle, rules))
        add_link(plan, &route->connection->limiter[direction], false);
    if (peer_allowance)
        add_link(plan, &peer_allowance->limiter[direction], false);
    for (unsigned i = 0; i < throttle->scope_count; i++)
        if (rules[i] != POLICY_EXEMPT)
            add_scope(plan, throttle, i, rules[i], direction);
}

static bool has_same_links(const struct chain *a, const struct chain *b)
{
    for (unsigned i = 0; i < a->length; i++)
        if (a->link[i] != b->link[i])
            return false;
    return a->length == b->length;
}

// Links past the end keep their old limiters, for a call that read the old length.
static void adopt_plan(struct route *route, enum direction direction, const struct plan *plan)
{
    struct chain *chain = &route->chain[direction];
    struct leg *leg = &route->leg[direction];
    if (!has_same_links(&plan->chain, chain)) {
        for (unsigned i = 0; i < plan->chain.length; i++)
            chain->link[i] = plan->chain.link[i];
        atomic_signal_fence(memory_order_release);
        chain->length = plan->chain.length;
    }
    leg->exempt = plan->counter_count == 0 && route->throttle->scope_count > 0;
    for (unsigned i = 0; i < plan->counter_count; i++)
        leg->counters[i] = plan->counters[i];
    if (leg->exempt)
        leg->counters[0] = &route->throttle->exempt_bytes[direction];
    atomic_store_explicit(&leg->counter_count, plan->counter_count + leg->exempt,
                          memory_order_release);
    STORE_RELAXED(&leg->quotas, plan->quotas);
    bool is_simple = chain->length == 1 && plan->quotas == 0 && !plan->has_schedule;
    atomic_store_explicit(&leg->shortcut, is_simple ? chain->link[0] : NULL, memory_order_release);
}

static void look_up(const struct throttle *throttle, const struct endpoint *peer,
                    int rules[SCOPES_MAX])
{
    for (unsigned i = 0; i < SCOPES_MAX; i++)
        rules[i] = peer && i < throttle->scope_count
                       ? policy_lookup(throttle->scopes[i].policy, peer)
                       : POLICY_NO_RULE;
}

static void lead_through_main(struct route *route, struct throttle *throttle,
                              struct allowance *connection, struct allowance *peer_allowance)
{
    int rules[SCOPES_MAX];
    look_up(throttle, NULL, rules);
    route->throttle = throttle;
    route->refiller = &throttle->refiller;
    route->counted = throttle->counted;
    route->connection = connection;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct plan plan;
        for (unsigned i = 0; i < CHAIN_MAX; i++)
            if (!route->chain[direction].link[i])
                route->chain[direction].link[i] = &throttle->scopes[0].main[direction];
        route->leg[direction].aimed = false;
        route->leg[direction].peer_allowance = NULL;
        make_plan(&plan, route, direction, peer_allowance, rules);
        adopt_plan(route, direction, &plan);
    }
}

static struct route *common_route(struct throttle *throttle)
{
    const struct terms *terms = &throttle->terms;
    if (!throttle->has_common_route) {
        lead_through_main(&throttle->common, throttle,
                          rates_limit(terms->per_conn) ? &throttle->spare_connection : NULL,
                          rates_limit(terms->per_host) ? &throttle->spare_peer : NULL);
        throttle->has_common_route = true;
    }
    return &throttle->common;
}

static bool depends_on_peer(const struct throttle *throttle)
{
    for (unsigned i = 0; i < throttle->scope_count; i++) {
        const struct policy *policy = throttle->scopes[i].policy;
        if (policy->rules.count > 0 || policy->except.count > 0)
            return true;
    }
    return rates_limit(throttle->terms.per_host);
}

static struct allowance *new_connection(struct throttle *throttle)
{
    const struct terms *terms = &throttle->terms;
    struct allowance *allowance = slab_alloc(&throttle->connections);
    if (!allowance)
        return &throttle->spare_connection;
    allowance_init(allowance, terms->per_conn, terms->burst, &throttle->refiller);
    return allowance;
}

struct route *route_open(struct throttle *throttle)
{
    bool needs_peer = depends_on_peer(throttle);
    bool needs_connection = rates_limit(throttle->terms.per_conn);
    if (!needs_peer && !needs_connection)
        return common_route(throttle);
    struct route *route = slab_alloc(&throttle->routes);
    if (!route) {
        log_line(LEVEL_ERROR, "out of memory: a socket gets the main limit, whatever its peer");
        return common_route(throttle);
    }
    route->needs_peer = needs_peer;
    lead_through_main(route, throttle, needs_connection ? new_connection(throttle) : NULL, NULL);
    return route;
}

static struct allowance *hold_peer(struct throttle *throttle, const struct endpoint *peer)
{
    struct allowance *allowance = peers_hold(&throttle->peers, peer->address);
    return allowance ? allowance : &throttle->spare_peer;
}

static void replace_peer(struct route *route, enum direction direction, struct allowance *allowance)
{
    struct allowance *old = route->leg[direction].peer_allowance;
    route->leg[direction].peer_allowance = allowance;
    if (old && old != &route->throttle->spare_peer)
        peers_release(&route->throttle->peers, old);
}

void route_close(struct route *route)
{
    struct throttle *throttle = route->throttle;
    if (route == &throttle->common)
        return;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        replace_peer(route, direction, NULL);
    if (route->connection && route->connection != &throttle->spare_connection) {
        allowance_destroy(route->connection);
        slab_free(&throttle->connections, route->connection);
    }
    route->connection = NULL;
    slab_free(&throttle->routes, route);
}

bool route_is_aimed_at(const struct route *route, enum direction direction,
                       const struct endpoint *peer)
{
    const struct leg *leg = &route->leg[direction];
    return !route->needs_peer || (leg->aimed && memcmp(&leg->peer, peer, sizeof *peer) == 0);
}

bool route_aim(struct route *route, struct flow *flow, const struct endpoint *peer)
{
    enum direction direction = flow->direction;
    if (route_is_aimed_at(route, direction, peer))
        return false;
    struct throttle *throttle = route->throttle;
    int rules[SCOPES_MAX];
    look_up(throttle, peer, rules);
    bool limits_peer =
        throttle->terms.per_host[direction] != RATE_UNLIMITED && has_terms(throttle, rules);
    struct allowance *peer_allowance = limits_peer ? hold_peer(throttle, peer) : NULL;

    struct plan plan;
    make_plan(&plan, route, direction, peer_allowance, rules);
    bool changes = !has_same_links(&plan.chain, &route->chain[direction]);
    if (changes)
        flow_cancel(flow); // while the chain is still the one that it drew from
    adopt_plan(route, direction, &plan);
    if (changes)
        flow_rebind(flow, &route->chain[direction]);
    replace_peer(route, direction, peer_allowance);
    route->leg[direction].peer = *peer;
    route->leg[direction].aimed = true;
    return changes;
}

void route_tick(const struct route *route)
{
    throttle_tick(route->throttle);
}
