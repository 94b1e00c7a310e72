// --explain: every limit that a command would get here and now.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/clock.h"
#include "cli/launcher/launcher.h"
#include "core/os/cap_store.h"
#include "core/os/zone_load.h"
#include "core/settings/explain.h"
#include "core/shared/side_pool.h"
#include "core/throttle/main_rate.h"

// A rate that was set by hand, or a pause, holds against the timetable.
static bool follows_timetable(const struct settings *settings, int64_t wall_ns)
{
    int64_t local_s = zone_local_s(&settings->zone, wall_ns / NS_PER_S);
    return memcmp(schedule_period(&settings->policy.schedule, local_s).entry->rate, settings->rate,
                  sizeof settings->rate) == 0;
}

static void take_limits(struct settings *settings, struct shared_page *page,
                        const struct shared_policy *policy, bool keeps_quota)
{
    struct pool_state *pool_state = &page->pool_state;
    policy_parse(&settings->policy, &policy->text, TEXT_UNHEARD);
    int64_t wall_ns = clock_wall_ns();
    pool_state_follow_schedule(pool_state, &page->annex, &settings->policy.schedule, wall_ns,
                               clock_now_ns());
    lease_enforce(&pool_state->lease, pool_state->main, clock_now_ns());
    settings->zone = pool_state->zone;
    settings->auto_bounds = main_rate_bounds(&page->annex);
    settings->burst = rate_source_burst(&pool_state->main[UP]);
    if (!keeps_quota)
        settings->quota = LOAD_RELAXED(&pool_state->quota.limit);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        settings->rate[direction] = main_rate_as_set(
            &page->annex, direction, rate_source_pace(&pool_state->main[direction]).rate);
        if (!keeps_quota)
            settings->quota_rate[direction] = LOAD_RELAXED(&pool_state->quota.rate[direction]);
    }
    if (settings->policy.schedule.count > 0 && !follows_timetable(settings, wall_ns))
        settings->policy.schedule.count = 0;
}

static const char *joined(const char *first, const char *separator, const char *second)
{
    return formatted("%s%s%s", first, *first != '\0' ? separator : "", second);
}

// A command would get that pool's limits, whatever the flags say.
static void adopt_running_pool(struct job *job)
{
    static struct shared_policy policy;
    struct shared_home home;
    struct shared_pool pool;
    shared_home_find(&home, environ, clock_now_ns);
    if (shared_open(&pool, &home, job->settings.pool, TEXT_UNHEARD) != SHARED_FOUND ||
        !shared_read_policy(&pool, &policy, TEXT_UNHEARD))
        return;
    advise_on_running_pool(job, &pool, &policy.text);
    struct side_parts own = side_pool_parts(&pool, &policy.text, &job->settings);
    struct policy_text own_lists = job->settings.policy_text;
    if (own.schedule)
        say(LEVEL_WARN, "the timetable applies too, where it is narrower, and is not shown");
    uint64_t own_rate[DIRECTIONS] = {job->settings.rate[UP], job->settings.rate[DOWN]};
    struct auto_bounds own_bounds = job->settings.auto_bounds;
    uint64_t quota_rate[DIRECTIONS] = {job->settings.quota_rate[UP],
                                       job->settings.quota_rate[DOWN]};
    take_limits(&job->settings, pool.page, &policy,
                own.quota || job->settings.quota_period != RENEWS_NEVER);
    if (annex_has(&pool.page->annex, FEATURE_CAP))
        memcpy(job->settings.quota_rate, quota_rate, sizeof quota_rate);
    struct policy_text both = {
        .rules = own.rules ? joined(policy.text.rules, ";", own_lists.rules) : policy.text.rules,
        .except =
            own.except ? joined(policy.text.except, ",", own_lists.except) : policy.text.except,
        .schedule = job->settings.policy.schedule.count > 0 ? policy.text.schedule : NULL};
    policy_parse(&job->settings.policy, &both, TEXT_UNHEARD);
    if (own.rate) {
        for (int direction = UP; direction < DIRECTIONS; direction++)
            job->settings.rate[direction] =
                narrower_rate(job->settings.rate[direction], own_rate[direction]);
        job->settings.auto_bounds = own_bounds;
    }
    if (!own.network)
        job->settings.network = network_state_read(&pool.page->annex.network);
    job_board_narrow(&pool.page->annex.board, &job->settings.terms);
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
    struct cap_store store;
    struct cap_record record;
    struct zone zone;
    if (settings->pool[0] == '\0' ||
        cap_store_find(&store, settings->pool, settings->state_dir, getenv("HOME")) != 0 ||
        !cap_store_may_exist(&store))
        return;
    int fault = cap_store_read(&store, &record);
    if (fault != 0 && !cap_store_refuse(&store, fault, &text))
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
    static struct shared_policy policy;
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
        !shared_read_policy(&outer.pool, &policy, TEXT_UNHEARD))
        return;
    struct shared_page *page = outer.pool.page;
    take_limits(settings, page, &policy, false);
    settings->network = network_state_read(&page->annex.network);
    if (outer.ref.flags & POOL_REF_STOPS)
        memset(settings->quota_rate, 0, sizeof settings->quota_rate);
    const struct job_record *record = shared_job_record(page, (uint32_t)outer.ref.job);
    if (record != NULL)
        settings->terms = job_terms(record);
}

static void explain_outer_launchers(const struct settings *own, const struct endpoint *peer,
                                    struct text *text)
{
    static struct settings outer;
    uint64_t rate[DIRECTIONS] = {RATE_UNLIMITED, RATE_UNLIMITED};
    unsigned level = 1;
    for (; level < POOL_REF_LEVELS && pool_ref_find(environ, SETTING_POOL, level); level++) {
        read_outer_limits(level, &outer);
        text_add(text, "\nThe launcher around this one adds:\n");
        explain_settings(&outer, peer, clock_wall_ns(), text);
        explain_narrow(&outer, peer, clock_wall_ns(), rate);
    }
    if (level == 1)
        return;
    explain_narrow(own, peer, clock_wall_ns(), rate);
    explain_total(rate, text);
}

_Noreturn void explain_job(struct job *job)
{
    size_t size = (size_t)EXPLAIN_MAX * POOL_REF_LEVELS;
    char *buffer = malloc(size);
    if (buffer == NULL)
        fail("out of memory");
    struct text text = text_in(buffer, size);
    const char *typed = typed_peer(&job->options);
    struct endpoint peer;
    if (typed != NULL && !parse_endpoint(span_of(typed), &peer, &text))
        fail("--explain=%s: %s", quoted(typed), buffer);
    advise_on_settings(job);
    if (job->settings.pool[0] != '\0')
        adopt_running_pool(job);
    explain_settings(&job->settings, typed != NULL ? &peer : NULL, clock_wall_ns(), &text);
    fputs(buffer, stdout);
    explain_stored_cap(&job->settings);
    profiles_explain(job);
    text = text_in(buffer, size);
    if (!job->settings.disable)
        explain_outer_launchers(&job->settings, typed != NULL ? &peer : NULL, &text);
    fputs(buffer, stdout);
    finish_output();
}
