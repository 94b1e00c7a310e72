// The set command. It says what it did by comparing the pool's limits before and after.
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/ctl/base/commands.h"
#include "cli/ctl/base/labels.h"
#include "cli/ctl/edit/change.h"
#include "cli/ctl/edit/network.h"
#include "cli/ctl/model/cap_labels.h"
#include "cli/ctl/model/kept.h"
#include "cli/ctl/model/target.h"
#include "core/settings/settings.h"
#include "core/throttle/main_rate.h"

#define LIMITS_MAX 24

// What set can change, in words. Every pool has the same ones in the same order.
struct limits {
    size_t count;
    struct limit {
        const char *name;
        struct label value;
        bool is_default;
    } entries[LIMITS_MAX];
};

static void add_limit(struct limits *limits, const char *name, struct label value, bool is_default)
{
    limits->entries[limits->count++] = (struct limit){name, value, is_default};
}

static void read_job_limits(const struct view *view, const struct job_edit *edit,
                            struct limits *limits)
{
    const struct shared_job *job = job_edit_subject(edit, view);
    const struct job_terms *terms = job != NULL ? &job->terms : &JOB_TERMS_DEFAULT;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        add_limit(limits, direction == UP ? "its own up" : "its own down",
                  rate_label(job != NULL ? job_list_own(&view->jobs, job)->rate[direction] : 0),
                  true);
    add_limit(limits, "weight", number_label(terms->weight), true);
    add_limit(limits, "priority", name_label(priority_names[terms->priority]), true);
    for (int limit = 0; limit < SOCKET_LIMITS; limit++) {
        const uint64_t *rate = job != NULL ? terms->rate[limit] : view->jobs.rate[limit];
        add_limit(limits, socket_limit_flags[limit],
                  job == NULL && view->jobs.differs[limit] ? (struct label){"different by job"}
                                                           : rate_pair_label(rate),
                  !rates_limit(rate));
    }
}

static void read_auto_bounds(const struct view *view, struct limits *limits)
{
    struct auto_bounds given = main_rate_bounds(&view->state);
    struct auto_bounds bounds = auto_bounds_in_force(given);
    add_limit(limits, "auto-min", rate_label(bounds.least), given.least == 0);
    add_limit(limits, "auto-max", rate_label(given.most), given.most == 0);
    add_limit(limits, "auto-delay", duration_label(bounds.delay_ns), given.delay_ns == 0);
}

static void read_quota_scope(struct quota_scope scope, struct limits *limits)
{
    add_limit(limits, "quota-direction", name_label(quota_direction_name(scope)),
              scope.skipped == 0);
    add_limit(limits, "quota-device", name_label(scope.device[0] != '\0' ? scope.device : "any"),
              scope.device[0] == '\0');
}

static void read_limits(const struct view *view, const struct change *change, struct limits *limits)
{
    struct burst burst = rate_source_burst(&view->state.main[UP]);
    limits->count = 0;
    add_limit(limits, "up", main_rate_label(view, UP), false);
    add_limit(limits, "down", main_rate_label(view, DOWN), false);
    add_limit(limits, "burst", burst_label(burst), burst.bytes == 0 && burst.duration_ns == 0);
    read_auto_bounds(view, limits);
    add_limit(limits, "quota", quota_limit_label(LOAD_RELAXED(&view->quota->limit), &view->cap),
              !quota_is_set(view->quota));
    add_limit(limits, "quota-reset", cap_reset_label(&view->cap), !view->cap.renews);
    read_quota_scope(view->quota_scope, limits);
    add_limit(limits, "quota-used",
              size_label_like(change->quota.has_used ? LOAD_RELAXED(&view->quota->spent) : 0,
                              LOAD_RELAXED(&view->quota->limit) * change->quota.has_used),
              !change->quota.has_used);
    add_limit(limits, "network", network_label(&view->network), !view->network.is_set);
    read_job_limits(view, &change->jobs, limits);
}

// Unlike a setting, a rate here may be a pause.
static bool parse_rate_option(const struct options *options, int id, enum direction which,
                              struct change *change, struct text *why)
{
    const char *typed = option_to_parse(options, id, why);
    if (typed != NULL && !change_parse_rate(change, which, typed, why))
        return false;
    if (typed != NULL)
        hint_at_units(options, id);
    return true;
}

// Later rates beat earlier ones.
static bool parse_change(const struct options *options, const struct target *target,
                         struct change *change, struct text *why)
{
    static struct settings typed;
    settings_clear(&typed);
    if (!options_go_beyond(options, ON_NO_CHANGE))
        return text_refuse(why, "set needs --rate or another limit; see bwthrottlectl --help");
    if (!network_parse_change(options, change, why) ||
        !parse_rate_option(options, SETTING_RATE, DIRECTIONS, change, why) ||
        !parse_rate_option(options, SETTING_UP, UP, change, why) ||
        !parse_rate_option(options, SETTING_DOWN, DOWN, change, why) ||
        !read_settings(options, ON_BURST | ON_AUTO | ON_TERMS | ON_QUOTA, &typed, why) ||
        !quota_edit_parse(&change->quota, options, &typed, why) ||
        !job_edit_parse(&change->jobs, options, &typed, target->pid, why))
        return false;
    change->has_burst = typed.given[SETTING_BURST];
    change->burst = typed.burst;
    change->has_auto_min = typed.given[SETTING_AUTO_MIN];
    change->has_auto_max = typed.given[SETTING_AUTO_MAX];
    change->has_auto_delay = typed.given[SETTING_AUTO_DELAY];
    change->bounds = typed.auto_bounds;
    *why = text_in(why->data, why->size);
    return true;
}

// A cap needs no kept pool, and nor does the absence of a quota.
static enum shared_result open_or_create(const struct options *options, const struct target *target,
                                         const struct change *change, struct shared_pool *pool,
                                         struct text *why)
{
    enum shared_result result = target_open(target, pool, why);
    if (result != SHARED_MISSING || target->pid != 0 || change->jobs.pid != 0)
        return result;
    *why = text_in(why->data, why->size);
    stored_pool_open(pool, target->name);
    if (!options_go_beyond(options, ON_NO_CHANGE | ON_QUOTA) &&
        (quota_edit_is_for_cap(&change->quota, pool) || change->quota.terms.limit == 0))
        return SHARED_FOUND;
    shared_close(pool);
    return kept_join_or_create(target->name, "bwthrottlectl", change->rate,
                               STATE_PERSISTENT | STATE_KEPT, pool, why);
}

static void report_creation(const char *name, const struct limits *limits)
{
    struct label hint = suggest_pool(name);
    fprintf(stderr, "bwthrottlectl: pool %s was not running, so it is created", name);
    for (size_t i = 0; i < limits->count; i++)
        if (!limits->entries[i].is_default)
            fprintf(stderr, "%s %s %s", i == 0 ? ":" : ",", limits->entries[i].name,
                    limits->entries[i].value.text);
    fprintf(stderr, "%s\nbwthrottlectl: it is kept for later jobs until bwthrottlectl remove %s\n",
            hint.text, name);
}

static void report_change(const struct view *view, const struct shared_job *job,
                          const struct limits *before, const struct limits *after)
{
    const char *separator = "";
    fprintf(stderr, "bwthrottlectl: pool %s (%s): ", view->pool->name, members_label(view).text);
    if (job != NULL)
        fprintf(stderr, "job %d (%s): ", (int)job->pid, name_label(job->name).text);
    for (size_t i = 0; i < after->count; i++) {
        const char *was = before->entries[i].value.text;
        const char *is = after->entries[i].value.text;
        if (strcmp(was, is) == 0)
            continue;
        fprintf(stderr, "%s%s is now %s (was %s)", separator, after->entries[i].name, is, was);
        separator = ", ";
    }
    fputs(*separator == '\0' ? "it had these limits already\n" : "\n", stderr);
}

static void report_quota(const struct view *view, bool had_cap)
{
    fprintf(stderr, "bwthrottlectl: %s%s%s%s\n", quota_label(view->quota).text,
            view->cap.renews ? " until " : "",
            view->cap.renews ? cap_renewal_label(&view->cap).text : "",
            !had_cap && !view->is_running ? suggest_pool(view->pool->name).text : "");
}

// The parts of a job's own limits that the options are about.
static unsigned parts_of(const struct options *options)
{
    return (options_touch(options, ON_RATES | ON_BURST | ON_AUTO) ? PART_RATES : 0) |
           (options_touch(options, ON_QUOTA) ? PART_QUOTA : 0) |
           (options_touch(options, ON_NETWORK) ? PART_NETWORK : 0);
}

static bool is_held_lower(const struct view *view, const struct own_limits *own)
{
    for (int direction = UP; direction < DIRECTIONS; direction++)
        if (narrower_rate(own->rate[direction], view->total[direction].rate) !=
            view->total[direction].rate)
            return true;
    return false;
}

// Those of the job's own limits that the change has not lifted, or "".
static struct label limits_left(const struct view *view, const struct shared_job *job,
                                unsigned parts, const struct job_edit *edit)
{
    const struct own_limits *own = job_list_own(&view->jobs, job);
    if ((own->parts & parts & ~(unsigned)PART_RATES) ||
        (parts & PART_RATES && is_held_lower(view, own)))
        return own->label;
    for (int limit = 0; limit < SOCKET_LIMITS; limit++) {
        const uint64_t *rate = job->terms.rate[limit];
        if (edit->has_rate[limit] &&
            memcmp(rate, edit->terms.rate[limit], sizeof *edit->terms.rate) != 0)
            return formatted_label("%s %s", socket_limit_flags[limit], rate_pair_label(rate).text);
    }
    return (struct label){""};
}

static void report_own_limits(const struct view *view, const struct options *options,
                              const struct change *change)
{
    for (size_t i = 0; i < view->jobs.count; i++) {
        const struct shared_job *job = &view->jobs.jobs[i];
        struct label left = limits_left(view, job, parts_of(options), &change->jobs);
        if (left.text[0] != '\0')
            fprintf(stderr,
                    "bwthrottlectl: job %d (%s) is still held to its own limits (%s); change them "
                    "with set %s --job %d\n",
                    (int)job->pid, name_label(job->name).text, left.text, view->pool->name,
                    (int)job->pid);
    }
}

static void report_lower_pool(const struct view *view, const struct change *change)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t rate = change->rate[direction];
        if (change->has_rate[direction] && rate != RATE_AUTO &&
            narrower_rate(rate, view->total[direction].rate) != rate) {
            fprintf(
                stderr, "bwthrottlectl: the lower limit of pool %s holds as well (%s)\n",
                view->pool->name,
                rate_pair_label((uint64_t[]){view->total[UP].rate, view->total[DOWN].rate}).text);
            return;
        }
    }
}

static bool apply_and_report(const struct options *options, const struct change *change,
                             const struct shared_pool *pool, bool is_new, struct text *why)
{
    static struct limits before;
    static struct limits after;
    const struct view *view = view_of(pool);
    bool had_cap = view->cap.is_on;
    read_limits(view, change, &before);
    if (!network_apply_change(view, options, change, why))
        return false;
    view = view_of(pool);
    bool is_newly_kept = change->jobs.pid == 0 &&
                         options_go_beyond(options, ON_NO_CHANGE | ON_QUOTA) && kept_adopt(view);
    read_limits(view, change, &after);
    if (options->value[OPTION_QUIET] != NULL)
        return true;
    if (is_new)
        report_creation(pool->name, &after);
    else
        report_change(view, job_edit_subject(&change->jobs, view), &before, &after);
    if (is_newly_kept)
        fprintf(stderr, "bwthrottlectl: it is kept for later jobs until bwthrottlectl remove %s\n",
                pool->name);
    if (quota_is_set(view->quota) && options_touch(options, ON_QUOTA))
        report_quota(view, had_cap);
    if (change->jobs.pid == 0)
        report_own_limits(view, options, change);
    const char *device = change->quota.terms.scope.device;
    if (device[0] != '\0' && if_nametoindex(device) == 0)
        fprintf(stderr,
                "bwthrottlectl: there is no interface %s now, and while there is none, traffic "
                "over the others is not counted; check the name with ip link\n",
                name_label(device).text);
    if (options_touch(options, ON_AUTO) && !view_has_auto(view))
        complain(EXIT_SUCCESS, "those bounds apply only while the pool's rate is auto");
    if (view->is_paused_by_hand)
        complain(EXIT_SUCCESS, "the pool is paused; the new limit applies after resume");
    else if (view->policy->schedule.count > 0 && (change->has_rate[UP] || change->has_rate[DOWN]))
        complain(EXIT_SUCCESS, "that holds until the next entry of the pool's timetable");
    return true;
}

// The options that are about limits go to the job's own pool, or without one to its record. The
// others go to the pool that was named.
static bool apply_to_job(const struct options *options, const struct change *change,
                         const struct shared_pool *pool, struct text *why)
{
    const struct view *view = view_of(pool);
    struct change rest = {.jobs = change->jobs};
    struct options rest_options = {.value[OPTION_QUIET] = options->value[OPTION_QUIET]};
    struct shared_pool own;
    if (!job_edit_prepare(&change->jobs, view, why))
        return false;
    if (own_pool_open(&own, pool, job_edit_subject(&change->jobs, view)->id)) {
        struct change limits = *change;
        limits.jobs = (struct job_edit){0};
        bool is_done = apply_and_report(options, &limits, &own, false, why);
        shared_close(&own);
        if (!is_done)
            return false;
    } else if (options_go_beyond(options, ON_NO_CHANGE | ON_TERMS | ON_JOB | ON_RATES) ||
               change->rate[UP] == RATE_AUTO || change->rate[DOWN] == RATE_AUTO) {
        return text_refuse(
            why, "this job brought no limits beside its pool's, so all that it can be given "
                 "is a number for --rate, --up or --down");
    } else {
        memcpy(rest.jobs.has_own_rate, change->has_rate, sizeof change->has_rate);
        memcpy(rest.jobs.own_rate, change->rate, sizeof change->rate);
    }
    bool has_rest = rest.jobs.has_own_rate[UP] || rest.jobs.has_own_rate[DOWN] ||
                    options_touch(options, ON_TERMS);
    if (has_rest && !apply_and_report(&rest_options, &rest, pool, false, why))
        return false;
    if (options->value[OPTION_QUIET] == NULL)
        report_lower_pool(view_of(pool), change);
    return true;
}

bool set_check(const struct options *options, struct text *why)
{
    return options->value[OPTION_MATCH] != NULL
               ? edit_check(options, why)
               : parse_change(options, &(struct target){0}, &(struct change){0}, why);
}

int command_set(const struct options *options)
{
    if (options->value[OPTION_MATCH] != NULL)
        return command_edit(options);
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct target target;
    struct change change = {0};
    if (!target_parse(options->pool, &target, &why) ||
        !parse_change(options, &target, &change, &why))
        return complain(EXIT_USAGE, buffer);
    struct shared_pool pool;
    bool is_for_job = options->value[OPTION_JOB] != NULL && parts_of(options) != 0;
    bool is_for_cap = change.quota.terms.period != RENEWS_NEVER;
    target.parts = is_for_cap || options_touch(options, ON_TERMS | ON_JOB) ? 0 : parts_of(options);
    enum shared_result result = open_or_create(options, &target, &change, &pool, &why);
    if (result != SHARED_FOUND && result != SHARED_CREATED)
        return complain(EXIT_FAILURE, buffer);
    bool is_done = is_for_job && !pool.page->header.unnamed
                       ? apply_to_job(options, &change, &pool, &why)
                       : apply_and_report(options, &change, &pool, result == SHARED_CREATED, &why);
    int status = is_done ? kept_save_or_complain(&pool) : complain(EXIT_FAILURE, buffer);
    if (!is_done && result == SHARED_CREATED)
        shared_set_persistent(&pool, false);
    shared_close(&pool);
    return status;
}
