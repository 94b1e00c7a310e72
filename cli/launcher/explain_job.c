// --explain: every limit that a command would get here and now.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/host_names.h"
#include "cli/launcher/launcher.h"
#include "cli/sys/clock.h"
#include "core/base/arena.h"
#include "core/membership/membership_cap.h"
#include "core/os/store.h"
#include "core/os/way_out.h"
#include "core/os/zone_load.h"
#include "core/settings/explain.h"
#include "core/shared/shared_kept.h"
#include "core/throttle/main_rate.h"

// A rate that was set by hand, or a pause, holds against the timetable.
static bool follows_timetable(const struct settings *settings, int64_t wall_ns)
{
    int64_t local_s = zone_local_s(&settings->zone, wall_ns / NS_PER_S);
    return memcmp(schedule_period(&settings->policy.schedule, local_s).entry->rate, settings->rate,
                  sizeof settings->rate) == 0;
}

// The exceptions stay the job's.
static void take_limits(struct settings *settings, const struct shared_pool *pool,
                        const struct policy_text *lists)
{
    struct shared_page *page = pool->page;
    struct pool_state *pool_state = &page->pool_state;
    struct policy_text mixed = {lists->rules, settings->policy_text.except, lists->schedule};
    policy_parse(&settings->policy, &mixed, TEXT_UNHEARD);
    int64_t wall_ns = clock_wall_ns();
    pool_state_follow_schedule(pool_state, &settings->policy.schedule, wall_ns, clock_now_ns());
    lease_enforce(&pool_state->lease, pool_state->main, clock_now_ns());
    struct pool_limits limits = shared_limits(pool, lists, false);
    settings->zone = pool_state->zone;
    settings->auto_bounds = limits.auto_bounds;
    settings->burst = limits.burst;
    settings->network = limits.network;
    if (settings->quota_period == RENEWS_NEVER) {
        settings->quota = limits.quota;
        settings->quota_scope = limits.quota_scope;
    }
    for (int direction = UP; direction < DIRECTIONS; direction++)
        settings->rate[direction] = LOAD_RELAXED(&pool_state->main[direction].paused)
                                        ? RATE_PAUSED
                                        : limits.rate[direction];
    if (settings->policy.schedule.count > 0 && !follows_timetable(settings, wall_ns))
        settings->policy.schedule.count = 0;
}

// A pool that is not running is made up in memory, as a job would make it. False if it would be
// the job's own.
static bool find_pool(const struct settings *settings, struct shared_pool *pool, bool *has_cap)
{
    char message[LOG_LINE_MAX];
    struct text why = text_in(message, sizeof message);
    struct shared_home home;
    struct store store;
    struct kept_limits kept;
    struct shared_joiner joiner = {0};
    int fault = store_find(&store, settings->pool, settings->state_dir, getenv("HOME"));
    *has_cap = settings->quota_period != RENEWS_NEVER || cap_may_be_stored(&store, fault);
    shared_home_find(&home, environ, clock_now_ns);
    if (shared_open(pool, &home, settings->pool, TEXT_UNHEARD) == SHARED_FOUND)
        return true;
    if (fault == 0 && !shared_kept_load(&store, &kept, &joiner, &why))
        fail("%s", message);
    if ((pool->page = arena_map(sizeof *pool->page)) == NULL)
        fail("out of memory");
    STORE_RELAXED(&pool->page->header.state, joiner.state);
    if (joiner.kept != NULL)
        kept_limits_apply(&kept, pool->page);
    return pool_kind_of(true, joiner.kept != NULL, *has_cap) == POOL_OF_THE_USER;
}

// Gives the job's settings the limits of its pool. Returns those that hold as well, or NULL.
static const struct settings *divide_limits(struct job *job)
{
    static struct shared_policy *policy;
    policy = zeroed_once(policy, sizeof *policy);
    static struct settings *own;
    own = zeroed_once(own, sizeof *own);
    struct settings *settings = &job->settings;
    struct shared_pool pool = {0};
    bool has_cap;
    if (settings->pool[0] == '\0' || !find_pool(settings, &pool, &has_cap) ||
        !shared_read_policy(&pool, policy, TEXT_UNHEARD))
        return NULL;
    advise_on_running_pool(job, &pool);
    struct pool_limits limits = shared_limits(&pool, &policy->text, false);
    limits.kind = pool_kind_of(false, limits.kind == POOL_OF_THE_USER, has_cap);
    unsigned parts = whose_limits(settings, &limits) & ~(unsigned)PART_EXCEPT;
    uint64_t quota_rate[DIRECTIONS];
    settings_select(own, settings, parts);
    whose_quota_rate(settings, &limits, quota_rate);
    memcpy(settings->quota_rate, quota_rate, sizeof quota_rate);
    take_limits(settings, &pool, &policy->text);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        settings->rate[direction] = narrower_rate(settings->rate[direction], own->rate[direction]);
    if (auto_bounds_are_given(&own->auto_bounds))
        settings->auto_bounds = own->auto_bounds;
    job_board_narrow(&pool.page->pool_state.board, &settings->terms);
    return parts != 0 ? own : NULL;
}

// A lone word that names no program was meant as the destination.
static const char *typed_peer(const struct options *options)
{
    char found[PATH_MAX];
    char *const *command = options->command;
    bool is_stray = options->peer == NULL && command[0] != NULL && command[1] == NULL &&
                    program_find(command[0], getenv("PATH"), found) == NULL;
    return is_stray ? command[0] : options->peer;
}

static void explain_stored_cap(const struct settings *settings)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    struct store store;
    struct cap_record record;
    struct zone zone;
    if (settings->pool[0] == '\0' ||
        store_find(&store, settings->pool, settings->state_dir, getenv("HOME")) != 0 ||
        !store_may_have(&store, CAP_SUFFIX))
        return;
    int fault = store_read_cap(&store, &record);
    if (fault != 0 && !store_refuse(&store, CAP_SUFFIX, fault, &text))
        fail("%s", buffer);
    zone_load(&zone, getenv("TZ"), getenv("TZDIR"), clock_wall_ns() / NS_PER_S);
    cap_record_renew(&record, &zone, clock_wall_ns() / NS_PER_S);
    cap_describe(&record, &text);
    text_add(&text, "; once it is spent, ");
    explain_after_quota(settings, &text);
    if (record.limit > 0)
        printf("stored cap      %s", buffer);
}

// As they are now if its pool is in reach, and else as they were handed down.
static void read_outer_limits(unsigned level, struct settings *settings)
{
    static struct shared_policy *policy;
    policy = zeroed_once(policy, sizeof *policy);
    char message[LOG_LINE_MAX];
    struct text why = text_in(message, sizeof message);
    struct membership outer = {.level = level};
    if (!membership_read_ref(&outer, environ, &why) ||
        !pool_ref_settings(&outer.ref, &outer.lists, environ, settings, &why))
        fail("%s", message);
    memcpy(settings->pool, outer.ref.name, sizeof settings->pool);
    settings->terms = outer.terms;

    struct shared_home home;
    shared_home_find(&home, environ, clock_now_ns);
    home.user = (uid_t)outer.ref.user;
    if (shared_open(&outer.pool, &home, outer.ref.name, TEXT_UNHEARD) != SHARED_FOUND ||
        !shared_read_policy(&outer.pool, policy, TEXT_UNHEARD))
        return;
    struct shared_page *page = outer.pool.page;
    take_limits(settings, &outer.pool, &policy->text);
    const struct job_record *record = shared_job_record(page, (uint32_t)outer.ref.job);
    if (record != NULL)
        settings->terms = job_terms(record);
    for (int direction = UP; record != NULL && direction < DIRECTIONS; direction++)
        settings->rate[direction] =
            narrower_rate(settings->rate[direction], LOAD_RELAXED(&record->own[direction].rate));
}

static void explain_the_rest(const struct settings *of_pool, const struct settings *own,
                             const struct endpoint *peer, struct text *text)
{
    static struct settings *outer;
    outer = zeroed_once(outer, sizeof *outer);
    uint64_t rate[DIRECTIONS] = {RATE_UNLIMITED, RATE_UNLIMITED};
    unsigned level = 1;
    if (own != NULL) {
        text_add(text, "\nThe job's own limits hold as well:\n");
        explain_settings(own, peer, clock_wall_ns(), text);
        explain_narrow(own, peer, clock_wall_ns(), rate);
    }
    for (; level < POOL_REF_LEVELS && pool_ref_find(environ, SETTING_POOL, level); level++) {
        read_outer_limits(level, outer);
        text_add(text, "\nThe launcher around this one adds:\n");
        explain_settings(outer, peer, clock_wall_ns(), text);
        explain_narrow(outer, peer, clock_wall_ns(), rate);
    }
    if (level == 1 && own == NULL)
        return;
    explain_narrow(of_pool, peer, clock_wall_ns(), rate);
    explain_total(rate, text);
}

_Noreturn void explain_job(struct job *job)
{
    size_t size = (size_t)EXPLAIN_MAX * POOL_REF_LEVELS;
    char *buffer = zeroed_once(NULL, size);
    struct text text = text_in(buffer, size);
    const char *typed = typed_peer(&job->options);
    struct endpoint peer;
    if (typed != NULL && !host_names_parse_peer(typed, &peer, &text))
        fail("--explain=%s: %s", quoted(typed), buffer);
    way_out_start(environ);
    if (job->options.user != NULL)
        privilege_become_user(job->options.user);
    advise_on_settings(job);
    host_names_explain(&job->settings, &text);
    const struct settings *own = divide_limits(job);
    explain_settings(&job->settings, typed != NULL ? &peer : NULL, clock_wall_ns(), &text);
    fputs(buffer, stdout);
    explain_stored_cap(&job->settings);
    for (size_t i = 0; i < job->cap_count; i++) {
        printf("counts against  the cap of pool %s too\n", job->caps[i]->pool);
        explain_stored_cap(job->caps[i]);
    }
    profiles_explain(job);
    text = text_in(buffer, size);
    if (!job->settings.disable)
        explain_the_rest(&job->settings, own, typed != NULL ? &peer : NULL, &text);
    fputs(buffer, stdout);
    finish_output();
}
