#include "cli/ctl/edit/change.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/ctl/base/commands.h"
#include "cli/ctl/base/labels.h"
#include "cli/ctl/model/kept.h"
#include "cli/ctl/model/target.h"
#include "cli/sys/clock.h"
#include "core/throttle/main_rate.h"

bool change_parse_rate(struct change *change, enum direction which, const char *typed,
                       struct text *why)
{
    if (which != DIRECTIONS) {
        change->has_rate[which] = true;
        return parse_rate(span_of(typed), PAUSE_ALLOWED | AUTO_ALLOWED, &change->rate[which], why);
    }
    change->has_rate[UP] = change->has_rate[DOWN] = true;
    return parse_rate_pair(span_of(typed), PAUSE_ALLOWED | AUTO_ALLOWED, change->rate, why);
}

typedef void source_visitor(struct rate_source *source, const void *context);

static void each_source(const struct view *view, source_visitor *visit, const void *context)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        visit(&view->live->main[direction], context);
        visit(&view->live->quota.after[direction], context);
        for (size_t i = 0; i < book_size(live_book(view)); i++)
            visit(&book_sources(live_book(view), i)[direction], context);
    }
}

static void set_burst(struct rate_source *source, const void *burst)
{
    rate_source_set_burst(source, *(const struct burst *)burst);
}

static void announce(struct rate_source *source, const void *unused)
{
    (void)unused;
    rate_source_announce(source);
}

static void set_paused(struct rate_source *source, const void *paused)
{
    rate_source_set_paused(source, *(const bool *)paused, clock_now_ns());
}

void change_announce(const struct view *view)
{
    each_source(view, announce, NULL);
}

static struct auto_bounds bounds_after(const struct view *view, const struct change *change)
{
    struct auto_bounds old = main_rate_bounds(&view->state);
    return (struct auto_bounds){change->has_auto_min ? change->bounds.least : old.least,
                                change->has_auto_max ? change->bounds.most : old.most,
                                change->has_auto_delay ? change->bounds.delay_ns : old.delay_ns};
}

bool change_apply(const struct view *view, const struct change *change, struct text *why)
{
    bool sets_rate = change->has_rate[UP] || change->has_rate[DOWN];
    bool sets_bounds = change->has_auto_min || change->has_auto_max || change->has_auto_delay;
    struct auto_bounds bounds = bounds_after(view, change);
    if (sets_rate && view_has_agent(view))
        return text_refuse(why, "a fleet agent sets this pool's rate; change the group's with "
                                "bwthrottlectl fleet --set-rate");
    if ((sets_bounds && !auto_settings_check(&bounds, why)) ||
        !job_edit_prepare(&change->jobs, view, why) ||
        !quota_edit_apply(&change->quota, view->pool, why))
        return false;
    if (sets_rate && view->fleet == FLEET_AGENT_GONE) {
        lease_clear(&view->live->lease);
        board_clear(view->pool);
    }
    if (sets_rate)
        atomic_fetch_or(&view->pool->page->header.state, STATE_RATE_IS_THE_USERS);
    if (change->has_burst) {
        each_source(view, set_burst, &change->burst);
        job_edit_set_burst(view, change->burst);
    }
    if (sets_bounds)
        main_rate_set_bounds(view->live, &bounds);
    job_edit_apply(&change->jobs, view);
    change_announce(view);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        if (change->has_rate[direction])
            main_rate_set(view->live, direction, change->rate[direction], clock_now_ns());
    return true;
}

bool change_paused(const struct view *view, bool paused, struct text *why)
{
    each_source(view, set_paused, &paused);
    if (paused || (view->total[UP].rate != RATE_PAUSED && view->total[DOWN].rate != RATE_PAUSED))
        return true;
    return text_refuse(why,
                       "the pool's rate is \"pause\", so there is none to go back to; set one");
}

// A pool that cannot be opened is still tried, since removing it is the cure for a damaged one.
int command_remove(const struct options *options)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct target target;
    struct shared_pool pool;
    if (!target_parse(options->pool, &target, &why))
        return complain(EXIT_USAGE, buffer);
    target.parts = 0;
    enum shared_result result = target_open(&target, &pool, &why);
    if (result == SHARED_MISSING)
        return complain(EXIT_FAILURE, buffer);
    bool is_open = result == SHARED_FOUND;
    if (is_open && board_agent(&pool) != 0)
        return complain(EXIT_FAILURE, "a fleet agent runs in this pool; stop it first");
    if (is_open && view_of(&pool)->cap.renews)
        complain(EXIT_SUCCESS, "its cap stays stored; set --quota off ends that");
    if (is_open)
        snprintf(target.name, sizeof target.name, "%s", pool.name);
    bool in_use;
    why = text_in(buffer, sizeof buffer);
    bool is_forgotten = kept_forget(target.name, is_open ? &pool : NULL, &why);
    if (is_open)
        shared_close(&pool);
    if (!is_forgotten || shared_remove(ctl_home(), target.name, &in_use, &why) == SHARED_REFUSED)
        return complain(EXIT_FAILURE, buffer);
    if (in_use)
        complain(EXIT_SUCCESS, "the pool has members; its limits hold until the last has gone");
    return EXIT_SUCCESS;
}
