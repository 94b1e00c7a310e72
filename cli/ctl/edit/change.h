// Changes to a running pool, from the command line and from top.
#ifndef CLI_CTL_EDIT_CHANGE_H
#define CLI_CTL_EDIT_CHANGE_H

#include "cli/ctl/edit/auto_edit.h"
#include "cli/ctl/edit/job_edit.h"
#include "cli/ctl/model/view.h"

// All zeros changes nothing.
struct change {
    bool has_rate[DIRECTIONS];
    uint64_t rate[DIRECTIONS];
    bool has_burst;
    struct burst burst;
    struct auto_edit bounds;
    struct quota_edit quota;
    struct job_edit jobs;
};

// `which` is DIRECTIONS for both, and a pair is then allowed.
bool change_parse_rate(struct change *change, enum direction which, const char *typed,
                       struct text *why);

bool change_apply(const struct view *view, const struct change *change, struct text *why);

// False where resuming lets nothing pass, because the rate itself is a pause.
bool change_paused(const struct view *view, bool paused, struct text *why);

bool is_paused_by_hand(const struct view *view);

// Has every member look at its limits again.
void change_announce(const struct view *view);

// Returns the exit status.
int command_pause(const struct options *options);
int command_resume(const struct options *options);
int command_remove(const struct options *options);

#endif
