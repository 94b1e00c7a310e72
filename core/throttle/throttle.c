#include "core/throttle/throttle.h"

#include <string.h>

static void follow_schedules(struct throttle *throttle)
{
    const struct host *host = throttle->refiller.host;
    int64_t wall_ns = host->wall_ns();
    // Any other second will do, earlier ones too: the wall clock may have been set back.
    if (wall_ns / NS_PER_S == LOAD_RELAXED(&throttle->ticked_s))
        return;
    for (unsigned i = 0; i < throttle->scope_count; i++) {
        struct scope *scope = &throttle->scopes[i];
        ledger_follow_schedule(scope->ledger, &scope->policy->schedule, wall_ns, host->now_ns());
    }
    STORE_RELAXED(&throttle->ticked_s, wall_ns / NS_PER_S);
}

void throttle_tick(struct throttle *throttle)
{
    for (unsigned i = 0; i < throttle->scope_count; i++) {
        struct ledger *ledger = throttle->scopes[i].ledger;
        if (lease_is_held(&ledger->lease))
            lease_enforce(&ledger->lease, ledger->main, throttle->refiller.host->now_ns());
    }
    if (throttle->has_schedule)
        follow_schedules(throttle);
}

static void tick_before_step(struct refiller *refiller)
{
    throttle_tick(CONTAINER_OF(refiller, struct throttle, refiller));
}

static void start_slabs(struct throttle *throttle)
{
    throttle->routes = (struct slab)SLAB_OF(struct route);
    throttle->connections = (struct slab)SLAB_OF(struct allowance);
}

void throttle_init(struct throttle *throttle, const struct settings *settings,
                   const struct host *host)
{
    memset(throttle, 0, offsetof(struct throttle, scopes));
    refiller_init(&throttle->refiller, host, &throttle->own_meter);
    throttle->refiller.before_step = tick_before_step;
    throttle->settings = settings;
    throttle->counted = settings->stats != NULL;
    start_slabs(throttle);
    peers_init(&throttle->peers, &throttle->terms, &throttle->refiller);
}

static bool narrow(uint64_t rate[DIRECTIONS], const uint64_t other[DIRECTIONS])
{
    uint64_t before[DIRECTIONS] = {rate[UP], rate[DOWN]};
    for (int direction = UP; direction < DIRECTIONS; direction++)
        rate[direction] = narrower_rate(rate[direction], other[direction]);
    return memcmp(before, rate, sizeof before) != 0;
}

void throttle_add_terms(struct throttle *throttle, const struct terms *terms)
{
    struct terms *all = &throttle->terms;
    if (!rates_limit(terms->per_conn) && !rates_limit(terms->per_host))
        return;
    throttle->scopes[throttle->scope_count - 1].has_terms = true;
    bool narrows_connections = narrow(all->per_conn, terms->per_conn);
    if (narrow(all->per_host, terms->per_host) || narrows_connections)
        all->burst = terms->burst;
    allowance_init(&throttle->spare_connection, all->per_conn, all->burst, &throttle->refiller);
    allowance_init(&throttle->spare_peer, all->per_host, all->burst, &throttle->refiller);
}

static void add_own_terms(struct throttle *throttle)
{
    const struct settings *settings = throttle->settings;
    struct terms terms = {.burst = settings->burst};
    memcpy(terms.per_conn, settings->per_conn, sizeof terms.per_conn);
    memcpy(terms.per_host, settings->per_host, sizeof terms.per_host);
    throttle_add_terms(throttle, &terms);
}

static bool add_scope(struct throttle *throttle, struct ledger *ledger, const struct policy *policy,
                      bool shared)
{
    if (throttle->scope_count == SCOPES_MAX)
        return false;
    struct scope *scope = &throttle->scopes[throttle->scope_count];
    *scope = (struct scope){.ledger = ledger, .policy = policy, .shared = shared};
    if (policy->rules.count > 0) {
        scope->rules = arena_map(policy->rules.count * sizeof *scope->rules);
        if (!scope->rules)
            return false;
    }
    if (policy->schedule.count > 0) {
        const struct host *host = throttle->refiller.host;
        ledger_follow_schedule(ledger, &policy->schedule, host->wall_ns(), host->now_ns());
        throttle->has_schedule = true;
    }
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        limiter_init(&scope->main[direction], &ledger->main[direction], &throttle->refiller);
        limiter_init(&scope->after_quota[direction], &ledger->quota.after[direction],
                     &throttle->refiller);
    }
    throttle->counted |= shared;
    if (throttle->scope_count++ == 0)
        add_own_terms(throttle);
    return true;
}

bool throttle_add_private_scope(struct throttle *throttle)
{
    ledger_init(&throttle->own_ledger, throttle->settings);
    return add_scope(throttle, &throttle->own_ledger, &throttle->settings->policy, false);
}

bool throttle_add_shared_scope(struct throttle *throttle, struct ledger *ledger,
                               const struct policy *policy)
{
    return add_scope(throttle, ledger, policy, true);
}

static void visit_limiters(struct scope *scope, void (*visit)(struct limiter *limiter))
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        visit(&scope->main[direction]);
        visit(&scope->after_quota[direction]);
        for (size_t i = 0; i < scope->policy->rules.count; i++)
            if (atomic_load_explicit(&scope->rules[i].ready, memory_order_acquire))
                visit(&scope->rules[i].limiter[direction]);
    }
}

static void forget_counts(struct source sources[DIRECTIONS])
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        STORE_RELAXED(&sources[direction].bytes, 0);
        STORE_RELAXED(&sources[direction].waited_ns, 0);
    }
}

// The child goes on with what is left of the quota. The parent's calls in flight never end here.
static void inherit_private_ledger(struct scope *scope)
{
    struct ledger *ledger = scope->ledger;
    STORE_RELAXED(&ledger->quota.taken, LOAD_RELAXED(&ledger->quota.spent));
    forget_counts(ledger->main);
    for (size_t i = 0; i < scope->policy->rules.count; i++)
        if (LOAD_RELAXED(&scope->rules[i].ready))
            forget_counts(ledger->rules[i]);
}

// Allowances are left alone. They are the child's own now, and reset their queues when next used.
void throttle_forked(struct throttle *throttle, bool torn)
{
    refiller_forked(&throttle->refiller);
    throttle->refiller.meter = &throttle->own_meter;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        STORE_RELAXED(&throttle->own_meter.bytes[direction], 0);
        STORE_RELAXED(&throttle->own_meter.waited_ns[direction], 0);
        STORE_RELAXED(&throttle->exempt_bytes[direction], 0);
    }
    for (unsigned i = 0; i < throttle->scope_count; i++) {
        visit_limiters(&throttle->scopes[i], limiter_forked);
        if (!throttle->scopes[i].shared)
            inherit_private_ledger(&throttle->scopes[i]);
    }
    if (torn) {
        start_slabs(throttle);
        peers_torn(&throttle->peers);
    }
}

void throttle_flush(struct throttle *throttle)
{
    for (unsigned i = 0; i < throttle->scope_count; i++)
        if (throttle->scopes[i].shared)
            visit_limiters(&throttle->scopes[i], limiter_flush);
}
