// Joining the pool that a job names, with the job's own limits beside it.
#include <string.h>

#include "core/base/arena.h"
#include "core/base/environment.h"
#include "core/membership/membership_cap.h"
#include "core/membership/membership_join.h"
#include "core/shared/shared_cap.h"
#include "core/shared/shared_kept.h"
#include "core/throttle/main_rate.h"

static void warn_about(const char *name, const char *what)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add_pool(&text, name);
    text_add(&text, what);
    log_line(LEVEL_WARN, buffer);
}

// NULL without memory. It stays mapped: only a little of it is ever touched.
static struct settings *selection_of(const struct settings *job, unsigned parts, struct text *why)
{
    struct settings *selected = arena_map(sizeof *selected);
    if (selected != NULL)
        settings_select(selected, job, parts);
    else
        text_add(why, "out of memory");
    return selected;
}

// A job that could not see the store may have started it.
static void narrow_to_kept(struct shared_page *page, const struct kept_limits *kept, int64_t now_ns)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t rate = LOAD_RELAXED(&page->pool_state.main[direction].rate);
        if (narrower_rate(rate, kept->rate[direction]) != rate)
            main_rate_set(&page->pool_state, direction, kept->rate[direction], now_ns);
    }
}

// Whether the pool's limit is no more than a number that a job typed, and each job has a record to
// keep that in.
static bool has_a_jobs_rate(const struct membership *named)
{
    const struct pool_state *state = named->pool_state;
    for (int slot = 0; slot < SHARED_SLOTS; slot++) {
        uint32_t job = LOAD_RELAXED(&state->board.job_of_slot[slot]);
        if (job != 0 && job % JOBS_MAX == 0)
            return false;
    }
    return shared_state_has(&named->pool, STATE_OF_A_JOB) && !lease_is_held(&state->lease) &&
           named->policy->rules.count == 0 && named->policy->schedule.count == 0 &&
           !pool_has_network(state) && !main_rate_is_auto(state, UP) &&
           !main_rate_is_auto(state, DOWN);
}

// For a pool that got its cap after a job had started it. That job's rate must not bind a newcomer,
// so those that run under it keep it as their own.
static void hand_rate_to_jobs(const struct membership *newcomer, int64_t now_ns)
{
    struct shared_page *page = newcomer->pool.page;
    if (!has_a_jobs_rate(newcomer) ||
        (atomic_fetch_or(&page->header.state, STATE_RATE_IS_THE_USERS) & STATE_RATE_IS_THE_USERS))
        return;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t rate = LOAD_RELAXED(&page->pool_state.main[direction].rate);
        for (unsigned index = 1; index < job_count(&page->pool_state.board); index++) {
            struct job_record *job = &page->jobs[index];
            if (rate != RATE_UNLIMITED && atomic_load(&job->id) != newcomer->pool.job)
                job_set_own_rate(job, direction,
                                 narrower_rate(rate, LOAD_RELAXED(&job->own[direction].rate)),
                                 now_ns);
        }
        main_rate_set(&page->pool_state, direction, RATE_UNLIMITED, now_ns);
    }
}

static struct membership *start_by_name(struct memberships *memberships,
                                        const struct settings *settings, char *const *envp,
                                        struct text *why)
{
    struct store store;
    struct kept_limits kept;
    struct shared_joiner joiner = {.settings = settings};
    int fault =
        store_find(&store, settings->pool, settings->state_dir, environment_get(envp, "HOME"));
    if (fault == 0 && !shared_kept_load(&store, &kept, &joiner, why))
        return NULL;
    bool has_cap = settings->quota_period != RENEWS_NEVER || cap_may_be_stored(&store, fault);
    if (pool_kind_of(true, joiner.kept != NULL, has_cap) == POOL_OF_THE_USER) {
        struct settings *none = selection_of(settings, 0, why);
        if (none == NULL)
            return NULL;
        none->policy_text.except = "";
        joiner.settings = none;
    } else if (settings_limit_bytes(settings)) {
        joiner.state = STATE_OF_A_JOB;
    }
    struct membership *named =
        memberships_start_job(memberships, settings->pool, settings, joiner, why);
    if (named == NULL)
        return NULL;
    struct shared_pool *pool = &named->pool;
    if (joiner.kept != NULL && !shared_is_persistent(pool))
        narrow_to_kept(pool->page, &kept, memberships->now_ns());
    if (shared_state_has(pool, STATE_KEPT) && !shared_state_has(pool, STATE_STORED) && fault == 0)
        shared_kept_save(pool, &store, lease_is_held(&pool->page->pool_state.lease), envp,
                         TEXT_UNHEARD);
    if (!membership_take_cap(named, settings, &store, fault, envp, why)) {
        shared_leave(pool);
        return NULL;
    }
    if (has_cap && !named->created && joiner.kept == NULL && shared_has_cap(pool->page))
        hand_rate_to_jobs(named, memberships->now_ns());
    if (store.is_hidden && !shared_has_cap(pool->page))
        warn_about(settings->pool,
                   " may have a cap or kept limits, which cannot be seen from here: "
                   "the home directory is hidden or missing; set BWTHROTTLE_STATE_DIR");
    else if (named->created && joiner.settings == settings && !settings_limit_bytes(settings))
        warn_about(settings->pool, " does not exist and no limit is given, so it starts unlimited");
    return named;
}

// Inside a launcher's job, the socket limits of that job stand too.
static void start_inner_job(const struct memberships *memberships, struct membership *membership,
                            const struct settings *settings)
{
    struct job_terms terms = membership->terms;
    if (settings->given[SETTING_WEIGHT])
        terms.weight = settings->terms.weight;
    if (settings->given[SETTING_PRIORITY])
        terms.priority = settings->terms.priority;
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        for (int direction = UP; direction < DIRECTIONS; direction++)
            terms.rate[limit][direction] =
                narrower_rate(terms.rate[limit][direction], settings->terms.rate[limit][direction]);
    membership_set_terms(membership, &terms);
    if (membership->pool.page == NULL)
        return;
    if (!shared_start_job(&membership->pool, memberships->program, &terms))
        membership->pool.job = 0;
    shared_update_spare(&membership->pool);
    membership->ref.job = membership->pool.job;
}

// A step's exceptions do not free it from what a job around it has typed.
static bool name_again(const struct memberships *memberships, struct membership *membership,
                       const struct settings *settings, bool *is_new_job, char *const *envp,
                       struct text *why)
{
    struct shared_pool *pool = &membership->pool;
    if (!membership_add_cap(membership, settings, envp, why))
        return false;
    *is_new_job =
        settings_give_limits(settings) && membership->ref.print != settings_print(settings);
    if (*is_new_job)
        start_inner_job(memberships, membership, settings);
    return pool->page == NULL || settings->policy.except.count == 0 ||
           shared_state_has(pool, STATE_OF_A_JOB) ||
           membership_take_policy(membership, settings->policy_text.except, why);
}

static struct membership *find(struct memberships *memberships, const char *name)
{
    for (unsigned i = 0; i < memberships->count; i++)
        if (strcmp(memberships->entries[i].ref.name, name) == 0)
            return &memberships->entries[i];
    return NULL;
}

// Takes the next membership for the reference that goes with POOL at this level, if there is one.
static struct membership *read_next(struct memberships *memberships, unsigned level,
                                    char *const *envp)
{
    struct membership *next = &memberships->entries[memberships->count];
    return memberships->count < POOLS_MAX &&
                   pool_ref_parse(&next->ref, pool_ref_find(envp, SETTING_POOL, level))
               ? next
               : NULL;
}

static bool follow_next(struct memberships *memberships, const struct job_terms *terms,
                        uint64_t job, const struct settings *settings, char *const *envp,
                        struct text *why)
{
    struct membership *next = &memberships->entries[memberships->count++];
    membership_set_terms(next, terms);
    next->ref.job = job;
    return (next->ref.flags & POOL_REF_RELAYED) != 0 ||
           membership_follow_ref(memberships, next, &settings->policy_text, envp, why);
}

static struct membership *join_by_name(struct memberships *memberships,
                                       const struct settings *settings, bool *is_new_job,
                                       char *const *envp, struct text *why)
{
    struct membership *named = find(memberships, settings->pool);
    if (named != NULL)
        return name_again(memberships, named, settings, is_new_job, envp, why) ? named : NULL;
    named = read_next(memberships, 0, envp);
    *is_new_job = true;
    if (named == NULL || strcmp(named->ref.name, settings->pool) != 0)
        return start_by_name(memberships, settings, envp, why);
    *is_new_job = named->ref.print != settings_print(settings);
    return follow_next(memberships, &settings->terms, *is_new_job ? 0 : named->ref.job, settings,
                       envp, why) &&
                   membership_add_cap(named, settings, envp, why)
               ? named
               : NULL;
}

// Of a pool that a relay serves, or that is out of reach, only the network matters: a job's other
// limits can hold twice without harm.
static struct pool_limits limits_found(const struct memberships *memberships,
                                       const struct membership *named)
{
    struct policy_text lists = named->lists;
    lists.except = named->pool_except;
    if (named->pool.page != NULL)
        return shared_limits(&named->pool, &lists, named->created);
    struct pool_limits limits = {.kind = POOL_OF_THE_USER};
    struct shared_pool pool;
    if (shared_open(&pool, &memberships->home, named->ref.name, TEXT_UNHEARD) == SHARED_FOUND) {
        limits.network = network_state_read(&pool.page->pool_state.network);
        shared_close(&pool);
    }
    return limits;
}

// A step that gives none goes on as its job does, and never faster.
static void take_quota_rate(struct membership *named, const struct settings *settings,
                            const struct pool_limits *limits)
{
    struct pool_ref *ref = &named->ref;
    uint64_t rate[DIRECTIONS];
    bool had_own = (ref->flags & POOL_REF_OWN_QUOTA_RATE) != 0;
    if (!whose_quota_rate(settings, limits, rate))
        return;
    ref->flags |= POOL_REF_OWN_QUOTA_RATE;
    struct job_record *record =
        named->pool.page != NULL ? shared_job_record(named->pool.page, named->pool.job) : NULL;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        ref->quota_rate[direction] =
            narrower_rate(rate[direction], had_own ? ref->quota_rate[direction] : 0);
        if (record != NULL)
            STORE_RELAXED(&record->quota_rate[direction], ref->quota_rate[direction]);
    }
}

// The pool that a relay serves has no say in this process, so the socket limits need one that has.
static struct job_terms own_terms(const struct membership *named, const struct settings *settings)
{
    return named->pool_state == NULL ? settings->terms : JOB_TERMS_DEFAULT;
}

static bool join_own_pool(struct memberships *memberships, const struct membership *named,
                          const struct settings *settings, unsigned parts, char *const *envp,
                          struct text *why)
{
    uint64_t print = settings_print_limits(settings);
    struct job_terms terms = own_terms(named, settings);
    struct membership *own = read_next(memberships, OWN_POOL_LEVEL, envp);
    if (own != NULL && own->ref.print == print) {
        if (!follow_next(memberships, &terms, own->ref.job, settings, envp, why))
            return false;
    } else if (parts != 0 || terms_limit(&terms)) {
        struct settings *limits = selection_of(settings, parts, why);
        if (limits == NULL)
            return false;
        limits->terms = terms;
        if ((own = memberships_start_unnamed(memberships, limits, named->ref.name, why)) == NULL)
            return false;
    } else {
        return true;
    }
    own->level = OWN_POOL_LEVEL;
    own->ref.print = print;
    memberships->own = own;
    struct job_record *record =
        named->pool.page != NULL ? shared_job_record(named->pool.page, named->pool.job) : NULL;
    if (record != NULL && record->own_pool[0] == '\0')
        memcpy(record->own_pool, own->ref.name,
               strnlen(own->ref.name, sizeof record->own_pool - 1));
    return true;
}

static struct membership *join_and_divide(struct memberships *memberships,
                                          const struct settings *settings, unsigned *parts,
                                          char *const *envp, struct text *why)
{
    bool is_new_job = false;
    struct membership *named = join_by_name(memberships, settings, &is_new_job, envp, why);
    if (named != NULL && is_new_job) {
        struct pool_limits limits = limits_found(memberships, named);
        named->ref.print = settings_print(settings);
        take_quota_rate(named, settings, &limits);
        *parts = whose_limits(settings, &limits);
    }
    return named;
}

bool memberships_join(struct memberships *memberships, struct job_request request,
                      char *const *envp, struct text *why)
{
    const struct settings *settings = request.settings;
    unsigned parts = 0;
    if (settings->pool[0] == '\0' && !request.needs_pool)
        return true;
    memberships_need_home(memberships, envp);
    for (size_t i = 0; i < request.cap_count; i++)
        if (join_and_divide(memberships, request.caps[i], &(unsigned){0}, envp, why) == NULL)
            return false;
    if (settings->pool[0] == '\0') {
        memberships->joined = memberships_start_unnamed(memberships, settings, NULL, why);
        return memberships->joined != NULL;
    }
    memberships->joined = join_and_divide(memberships, settings, &parts, envp, why);
    return memberships->joined != NULL &&
           join_own_pool(memberships, memberships->joined, settings, parts, envp, why);
}
