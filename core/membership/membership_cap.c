#include "core/membership/membership_cap.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "core/base/environment.h"
#include "core/shared/shared_cap.h"

static _Atomic bool has_used_a_cap;

struct request {
    const struct shared_pool *pool;
    struct cap_terms terms;
    bool is_alone;      // in the pool
    bool has_own_quota; // one that does not renew, from before this job
};

static void warn_with(const struct shared_pool *pool, const char *before,
                      const struct cap_record *record, const char *after)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add_pool(&text, pool->name);
    text_add(&text, before);
    cap_describe(record, &text);
    text_add(&text, after);
    log_line(LEVEL_WARN, buffer);
}

// Like a pool's other limits, a cap stands against a job's flags while the pool is in use, or once
// bwthrottlectl has set it.
static bool decide(struct cap_record *record, const struct zone *zone, int64_t utc_s, void *context,
                   struct text *why)
{
    const struct request *request = context;
    bool was_on = record->limit > 0;
    if (cap_record_has_terms(record, &request->terms))
        return true;
    if (request->terms.has_limit && (was_on ? !cap_record_renews(record) : request->has_own_quota))
        return text_refuse(why, "the pool is running with a quota that does not renew; replace "
                                "that with bwthrottlectl set --quota");
    if (was_on && (record->is_pinned || !request->is_alone)) {
        warn_with(request->pool, " keeps its cap, ignoring this job's: ", record,
                  "; change it with bwthrottlectl set --quota");
        return true;
    }
    cap_record_set_terms(record, &request->terms, zone, utc_s);
    if (was_on)
        warn_with(request->pool, " has a changed cap and the same count: ", record, "");
    return true;
}

// A job that asks for no cap runs without one where there is no home, or only another user's.
bool cap_may_be_stored(const struct store *store, int fault)
{
    struct cap_record record;
    if (fault == 0)
        fault = store_read_cap(store, &record);
    if (fault == 0)
        return record.limit > 0;
    return fault != STORE_FOREIGN && (fault < 0 || store_may_have(store, CAP_SUFFIX));
}

// A direction and a device go with the job's quota, and without one with the cap.
static struct cap_terms terms_of(const struct settings *settings)
{
    bool renews = settings->quota_period != RENEWS_NEVER;
    bool is_for_cap = renews || settings->quota == 0;
    return (struct cap_terms){.has_limit = renews,
                              .has_direction =
                                  is_for_cap && settings->given[SETTING_QUOTA_DIRECTION],
                              .has_device = is_for_cap && settings->given[SETTING_QUOTA_DEVICE],
                              .limit = renews ? settings->quota : 0,
                              .period = settings->quota_period,
                              .reset = renews ? settings->quota_reset : (struct renewal){0},
                              .scope = settings->quota_scope};
}

static void warn_if_spent(const struct shared_pool *pool)
{
    struct cap_record record;
    if (!cap_read(&pool->page->pool_state.cap, &record) || record.used < record.limit)
        return;
    STORE_RELAXED(&pool->page->pool_state.cap.has_warned, 1);
    warn_with(pool, " has spent its cap: ", &record, "");
}

bool membership_take_cap(const struct membership *membership, const struct settings *settings,
                         struct store *store, int fault, char *const *envp, struct text *why)
{
    const struct shared_pool *pool = &membership->pool;
    struct quota *quota = &pool->page->pool_state.quota;
    bool is_on = shared_has_cap(pool->page);
    if (!is_on && settings->quota_period == RENEWS_NEVER && !cap_may_be_stored(store, fault))
        return true;
    if (!is_on && fault != 0)
        return store_refuse(store, CAP_SUFFIX, fault, why);

    struct request request = {pool, terms_of(settings),
                              membership->created || !shared_has_other_members(pool),
                              !membership->created && quota_is_set(quota) &&
                                  LOAD_RELAXED(&quota->limit) != settings->quota};
    if (!shared_cap_change(pool->page, store, envp, pool->home.now_ns(), decide, &request, why))
        return false;
    warn_if_spent(pool);
    return true;
}

static bool find_and_take_cap(const struct membership *membership, const struct settings *settings,
                              char *const *envp, struct text *why)
{
    struct store store;
    int fault = store_find(&store, membership->pool.name, settings->state_dir,
                           environment_get(envp, "HOME"));
    return membership_take_cap(membership, settings, &store, fault, envp, why);
}

bool membership_add_cap(const struct membership *membership, const struct settings *settings,
                        char *const *envp, struct text *why)
{
    return settings->quota_period == RENEWS_NEVER || membership->pool.page == NULL ||
           pool_has(&membership->pool.page->pool_state, FEATURE_CAP) ||
           find_and_take_cap(membership, settings, envp, why);
}

bool membership_resume_cap(const struct membership *membership, struct settings *limits,
                           char *const *envp, struct text *why)
{
    const char *chosen = environment_get(envp, setting_table[SETTING_STATE_DIR].variable);
    limits->state_dir = chosen != NULL && chosen[0] == '/' ? chosen : NULL;
    return membership->pool.page == NULL || membership->ref.quota == 0 ||
           strcmp(membership->pool.name, membership->ref.name) != 0 ||
           find_and_take_cap(membership, limits, envp, why);
}

static struct shared_page *page_with_cap(const struct membership *membership)
{
    struct shared_page *page = membership->pool.page;
    return page != NULL && pool_has(&page->pool_state, FEATURE_CAP) ? page : NULL;
}

static bool may_save(const struct memberships *memberships, const struct shared_pool *pool)
{
    return (memberships->may_open == NULL || memberships->may_open()) &&
           geteuid() == pool->home.user;
}

void memberships_tend_caps(void *context, uint64_t used)
{
    struct memberships *memberships = context;
    memberships_follow_at_times(memberships);
    for (unsigned i = 0; i < memberships->count; i++) {
        const struct shared_pool *pool = &memberships->entries[i].pool;
        struct shared_page *page = page_with_cap(&memberships->entries[i]);
        if (page == NULL)
            continue;
        if (used > 0 && !LOAD_RELAXED(&has_used_a_cap))
            STORE_RELAXED(&has_used_a_cap, true);
        int64_t now_ns = memberships->now_ns();
        if (LOAD_RELAXED(&page->pool_state.cap.tended_ns) <= now_ns - CAP_OVERDUE_NS &&
            may_save(memberships, pool))
            shared_cap_save_if_older(page, CAP_OVERDUE_NS, 0, now_ns);
        shared_cap_report(page, pool->name);
    }
}

// A step of a script that used no network does not wait for the disk, unless it is the last.
void memberships_save_caps(const struct memberships *memberships)
{
    for (unsigned i = 0; i < memberships->count; i++) {
        const struct shared_pool *pool = &memberships->entries[i].pool;
        struct shared_page *page = page_with_cap(&memberships->entries[i]);
        if (page == NULL || !shared_cap_has_news(page) || !may_save(memberships, pool) ||
            (!LOAD_RELAXED(&has_used_a_cap) && shared_has_other_members(pool)))
            continue;
        shared_cap_save(page, CAP_PATIENCE_MS, memberships->now_ns());
        shared_cap_report(page, pool->name);
    }
}
