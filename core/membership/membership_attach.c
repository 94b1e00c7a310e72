// Gives a throttle the pools that its process has joined, with its job and its meters in each.
#include "core/base/arena.h"
#include "core/membership/membership.h"
#include "core/membership/membership_cap.h"
#include "core/os/way_out.h"

static void use_innermost_meter(const struct memberships *memberships, struct throttle *throttle)
{
    throttle->refiller.meter = &throttle->own_meter;
    for (unsigned i = 0; i < memberships->count; i++)
        if (memberships->entries[i].pool.slot != NULL && !memberships->entries[i].pool.is_own)
            throttle->refiller.meter = &memberships->entries[i].pool.slot->meter;
}

static bool needs_private_pool(const struct memberships *memberships,
                               const struct settings *settings)
{
    return settings->pool[0] == '\0' && memberships->count == memberships->launchers &&
           settings_limit_bytes(settings);
}

// The job is in the throttle's last pool.
static void add_job_meter(struct throttle *throttle, const struct job_record *record,
                          struct meter *meter)
{
    struct refiller *refiller = &throttle->refiller;
    if (refiller->summed_count < SUMMED_JOBS_MAX)
        refiller->summed[refiller->summed_count++] =
            (struct summed_job){record, meter, LOAD_RELAXED(&record->id), throttle->pool_count - 1};
}

// A damaged pool may have jobs that are their own parents.
static void add_job_meters(const struct shared_pool *pool, struct throttle *throttle)
{
    struct job_record *record = pool->job != 0 ? shared_job_record(pool->page, pool->job) : NULL;
    if (record != NULL && (pool->slot == NULL || throttle->refiller.meter != &pool->slot->meter))
        add_job_meter(throttle, record, &record->departed);
    for (int depth = 0; record != NULL && depth < JOBS_MAX; depth++) {
        if (LOAD_RELAXED(&record->is_summed))
            add_job_meter(throttle, record, &record->sum);
        record = shared_job_record(pool->page, LOAD_RELAXED(&record->parent));
    }
}

// A job without a record of its own in the pool keeps its socket limits to itself.
static bool attach_pool(const struct membership *membership, struct throttle *throttle)
{
    struct shared_page *page = membership->pool.page;
    uint32_t job = membership->pool.job;
    struct job_home home = {0};
    if (job != 0)
        home = (struct job_home){.record = shared_job_record(page, job),
                                 .share = {.job = &page->jobs[job % JOBS_MAX],
                                           .jobs = page->jobs,
                                           .board = &page->pool_state.board},
                                 .pool_peers = &page->peers};
    struct job_terms terms = membership->terms;
    job_board_narrow(&membership->pool_state->board, &terms);
    if (home.record == NULL && terms_limit(&terms)) {
        home.record = arena_map(sizeof *home.record);
        if (home.record == NULL)
            return false;
        STORE_RELAXED(&home.record->id, job);
        job_init(home.record, &terms, rate_source_burst(&membership->pool_state->main[UP]));
    }
    return throttle_add_shared_pool(throttle, membership->pool_state, membership->policy) &&
           throttle_set_job(throttle, &home) &&
           (!(membership->ref.flags & POOL_REF_OWN_QUOTA_RATE) ||
            throttle_set_quota_rate(throttle, membership->ref.quota_rate));
}

bool memberships_attach(struct memberships *memberships, const struct settings *settings,
                        struct throttle *throttle)
{
    if (needs_private_pool(memberships, settings) && !throttle_add_private_pool(throttle))
        return false;
    use_innermost_meter(memberships, throttle);
    for (unsigned i = memberships->count; i-- > 0;) {
        const struct membership *membership = &memberships->entries[i];
        if (membership->pool_state == NULL)
            continue;
        if (!attach_pool(membership, throttle))
            return false;
        add_job_meters(&membership->pool, throttle);
    }
    if (memberships->count > 0)
        throttle->before_waiting = memberships_follow_at_times;
    throttle->is_metered = way_out_is_over;
    throttle->quotas.tend = memberships_tend_caps;
    throttle->quotas.context = memberships;
    return true;
}

void memberships_rejoin(struct memberships *memberships, struct throttle *throttle)
{
    for (unsigned i = 0; i < memberships->count; i++) {
        struct shared_pool *pool = &memberships->entries[i].pool;
        if (pool->page != NULL && !shared_rejoin(pool))
            pool->slot = NULL;
    }
    if (throttle != NULL)
        use_innermost_meter(memberships, throttle);
}
