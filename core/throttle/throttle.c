#include "core/throttle/throttle.h"

#include <string.h>

#include "core/throttle/main_rate.h"

static void follow_schedules(struct throttle *throttle)
{
    const struct platform *platform = throttle->refiller.platform;
    int64_t wall_ns = platform->wall_ns();
    // Any other second will do, earlier ones too: the wall clock may have been set back.
    if (wall_ns / NS_PER_S == LOAD_RELAXED(&throttle->ticked_s))
        return;
    for (unsigned i = 0; i < throttle->pool_count; i++) {
        struct pool_view *view = &throttle->pools[i];
        pool_state_follow_schedule(view->pool_state, &view->policy->schedule, wall_ns,
                                   platform->now_ns());
    }
    STORE_RELAXED(&throttle->ticked_s, wall_ns / NS_PER_S);
}

static void notice_quota(struct throttle *throttle, unsigned index)
{
    if (!quota_is_set(throttle->quotas.of_pool[index]) ||
        LOAD_RELAXED(&throttle->pools_with_quota) >> index & 1)
        return;
    atomic_fetch_or(&throttle->pools_with_quota, 1U << index);
    if (throttle->on_quota_added)
        throttle->on_quota_added();
}

void throttle_tick(struct throttle *throttle)
{
    for (unsigned i = 0; i < throttle->pool_count; i++) {
        struct pool_state *pool_state = throttle->pools[i].pool_state;
        notice_quota(throttle, i);
        quota_follow(throttle->quotas.slow[i], &pool_state->quota, throttle->refiller.platform);
        if (lease_is_held(&pool_state->lease))
            lease_enforce(&pool_state->lease, pool_state->main,
                          throttle->refiller.platform->now_ns());
    }
    if (throttle->has_schedule)
        follow_schedules(throttle);
}

static void tick_before_step(struct refiller *refiller)
{
    struct throttle *throttle = CONTAINER_OF(refiller, struct throttle, refiller);
    if (throttle->before_waiting)
        throttle->before_waiting(throttle->quotas.context);
    throttle_tick(throttle);
}

void throttle_init(struct throttle *throttle, const struct settings *settings,
                   const struct platform *platform)
{
    memset(throttle, 0, offsetof(struct throttle, pools));
    refiller_init(&throttle->refiller, platform, &throttle->own_meter);
    throttle->refiller.before_step = tick_before_step;
    throttle->settings = settings;
    throttle->quotas.platform = platform;
    throttle->counted = settings->stats != NULL || settings_use_auto(settings);
    throttle->routes = (struct slab)SLAB_OF(struct route);
    peers_init(&throttle->peers);
}

void pool_view_share(const struct pool_view *view, struct limiter limiters[DIRECTIONS],
                     unsigned lane)
{
    for (int direction = UP; direction < DIRECTIONS && lane < LANES; direction++) {
        struct share *share = &limiters[direction].supply.share;
        *share = view->job.share;
        share->lane = (uint8_t)lane;
        share->direction = (uint8_t)direction;
    }
}

// Set up at first use, so that a job without any touches none of it.
struct socket_limits *throttle_socket_limits(struct throttle *throttle, unsigned pool)
{
    struct socket_limits *limits = &throttle->socket_limits[pool];
    limits->home = throttle->pools[pool].job;
    limits->main = throttle->pools[pool].main;
    return limits;
}

bool throttle_set_job(struct throttle *throttle, const struct job_home *job)
{
    unsigned pool = throttle->pool_count - 1;
    struct pool_view *view = &throttle->pools[pool];
    view->job = *job;
    pool_view_share(view, view->main, LANE_MAIN);
    pool_view_share(view, view->after_quota, LANE_AFTER_QUOTA);
    // Now, so that forks have the same table.
    uint32_t shape = job->record ? job_shape(job->record) : 0;
    return !(shape_has(shape, PER_HOST) || shape_has(shape, PER_CLIENT)) ||
           socket_limits_find_table(throttle_socket_limits(throttle, pool));
}

bool throttle_set_quota_rate(struct throttle *throttle, const uint64_t rate[DIRECTIONS])
{
    unsigned pool = throttle->pool_count - 1;
    struct pool_view *view = &throttle->pools[pool];
    struct quota *slow = throttle->quotas.slow[pool] =
        rates_limit(rate) ? arena_map(sizeof *slow) : NULL;
    if (!slow)
        return !rates_limit(rate);
    quota_init(slow, 1, rate, rate_source_burst(&view->pool_state->main[UP]));
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct limiter *limiter = &view->after_quota[direction];
        limiter_init(limiter, &slow->after[direction], &throttle->refiller);
        if (view->job.record)
            STORE_RELAXED(&limiter->supply.spent_until_ns,
                          &view->job.record->spent_until_ns[TIME_PAST_QUOTA][direction]);
    }
    return true;
}

unsigned throttle_uncounted(const struct throttle *throttle, enum direction direction)
{
    unsigned uncounted = 0;
    unsigned pools = LOAD_RELAXED(&throttle->pools_with_quota);
    for (unsigned i = 0; pools >> i != 0; i++) {
        struct quota_scope scope = pool_state_quota_scope(throttle->pools[i].pool_state);
        if (scope.skipped >> direction & 1 ||
            (scope.device[0] != '\0' && throttle->is_metered &&
             !throttle->is_metered(scope.device, throttle->refiller.platform->now_ns())))
            uncounted |= 1U << i;
    }
    return uncounted & pools;
}

uint64_t throttle_shape(const struct throttle *throttle)
{
    uint64_t shape = 0;
    bool has_quota_rate = false;
    for (unsigned i = 0; i < throttle->pool_count; i++) {
        const struct job_record *job = throttle->pools[i].job.record;
        if (job)
            shape |= job_shape(job) << i * SHAPE_BITS | (uint64_t)job_has_own_rate(job)
                                                            << (SHAPE_OWN_RATE + i);
        const struct pool_state *pool_state = throttle->pools[i].pool_state;
        if (pool_has(pool_state, FEATURE_RULES))
            shape += (uint64_t)atomic_load(&pool_state->live_rules.generation) << SHAPE_RULES;
        has_quota_rate |= throttle->quotas.slow[i] != NULL;
    }
    for (int direction = UP; direction < DIRECTIONS && has_quota_rate; direction++)
        shape |= (uint64_t)throttle_uncounted(throttle, direction) << SHAPE_UNCOUNTED(direction);
    return shape;
}

static bool add_pool(struct throttle *throttle, struct pool_state *pool_state,
                     const struct policy *policy, bool shared)
{
    if (throttle->pool_count == POOLS_MAX)
        return false;
    struct pool_view *view = &throttle->pools[throttle->pool_count];
    *view = (struct pool_view){.pool_state = pool_state, .policy = policy, .shared = shared};
    if (policy->rules.count > 0) {
        view->rules = arena_map(pool_view_rule_room(view) * sizeof *view->rules);
        if (!view->rules)
            return false;
    }
    if (policy->schedule.count > 0) {
        const struct platform *platform = throttle->refiller.platform;
        pool_state_follow_schedule(pool_state, &policy->schedule, platform->wall_ns(),
                                   platform->now_ns());
        throttle->has_schedule = true;
    }
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        limiter_init(&view->main[direction], &pool_state->main[direction], &throttle->refiller);
        limiter_init(&view->after_quota[direction], &pool_state->quota.after[direction],
                     &throttle->refiller);
    }
    throttle->quotas.of_pool[throttle->pool_count] = &pool_state->quota;
    throttle->quotas.slow[throttle->pool_count] =
        quota_has_rate(&pool_state->quota) ? &pool_state->quota : NULL;
    notice_quota(throttle, throttle->pool_count);
    throttle->counted |= shared;
    throttle->pool_count++;
    return true;
}

bool throttle_add_private_pool(struct throttle *throttle)
{
    const struct settings *settings = throttle->settings;
    pool_state_init(&throttle->own_pool_state, settings);
    if (!add_pool(throttle, &throttle->own_pool_state, &settings->policy, false))
        return false;
    if (!terms_limit(&settings->terms))
        return true;
    job_init(&throttle->own_job, &settings->terms, settings->burst);
    return throttle_set_job(throttle, &(struct job_home){.record = &throttle->own_job});
}

bool throttle_add_shared_pool(struct throttle *throttle, struct pool_state *pool_state,
                              const struct policy *policy)
{
    return add_pool(throttle, pool_state, policy, true);
}

static void visit_ready(struct lazy_limiters *list, size_t count,
                        void (*visit)(struct limiter *limiter))
{
    for (size_t i = 0; list && i < count; i++)
        for (int direction = UP; direction < DIRECTIONS; direction++)
            if (atomic_load_explicit(&list[i].ready, memory_order_acquire))
                visit(&list[i].limiter[direction]);
}

static void visit_limiters(struct pool_view *view, void (*visit)(struct limiter *limiter))
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        visit(&view->main[direction]);
        visit(&view->after_quota[direction]);
    }
    size_t rule_count = book_size(pool_view_book(view));
    visit_ready(view->rules, rule_count, visit);
    visit_ready(view->of_job, TIME_INSIDE_RULES + rule_count, visit);
}

static void forget_counts(struct rate_source sources[DIRECTIONS])
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        STORE_RELAXED(&sources[direction].bytes, 0);
        STORE_RELAXED(&sources[direction].waited_ns, 0);
    }
}

// The child goes on with what is left of the quota. The parent's calls in flight never end here.
static void inherit_private_pool(struct pool_view *view)
{
    struct pool_state *pool_state = view->pool_state;
    STORE_RELAXED(&pool_state->quota.taken, LOAD_RELAXED(&pool_state->quota.spent));
    forget_counts(pool_state->main);
    for (size_t i = 0; i < view->policy->rules.count; i++)
        if (LOAD_RELAXED(&view->rules[i].ready))
            forget_counts(pool_state->rules[i]);
}

// Limiter pairs are left alone. They are the child's own now, and reset their queues when next
// used.
void throttle_forked(struct throttle *throttle, bool torn)
{
    refiller_forked(&throttle->refiller);
    throttle->refiller.meter = &throttle->own_meter;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        STORE_RELAXED(&throttle->own_meter.bytes[direction], 0);
        STORE_RELAXED(&throttle->own_meter.waited_ns[direction], 0);
        STORE_RELAXED(&throttle->exempt_bytes[direction], 0);
    }
    for (unsigned i = 0; i < throttle->pool_count; i++) {
        visit_limiters(&throttle->pools[i], limiter_forked);
        if (!throttle->pools[i].shared)
            inherit_private_pool(&throttle->pools[i]);
    }
    if (torn) {
        throttle->routes = (struct slab)SLAB_OF(struct route);
        peers_torn(&throttle->peers);
    }
}

void throttle_flush(struct throttle *throttle)
{
    for (unsigned i = 0; i < throttle->pool_count; i++)
        if (throttle->pools[i].shared)
            visit_limiters(&throttle->pools[i], limiter_flush);
}
