// Changes to a running pool, from the command line and from top.
#ifndef CLI_CTL_EDIT_CHANGE_H
#define CLI_CTL_EDIT_CHANGE_H

#include "cli/ctl/edit/job_edit.h"
#include "cli/ctl/model/view.h"

// All zeros changes nothing.
struct change {
    bool has_rate[DIRECTIONS];
    uint64_t rate[DIRECTIONS];
    bool has_burst;
    struct burst burst;
    bool has_auto_min, has_auto_max, has_auto_delay;
    struct auto_bounds bounds;
    struct quota_edit quota;
    struct job_edit jobs;
};

// `which` is DIRECTIONS for both, and a pair is then allowed.
bool change_parse_rate(struct change *change, enum direction which, const char *typed,
                       struct text *why);

bool change_apply(const struct view *view, const struct change *change, struct text *why);

// False where resuming lets nothing pass, because the rate itself is a pause.
bool change_paused(const struct view *view, bool paused, struct text *why);

static inline struct rule_book live_book(const struct view *view)
{
    return (struct rule_book){view->policy, view->live};
}

// Has every member look at its limits again.
void change_announce(const struct view *view);

#endif
