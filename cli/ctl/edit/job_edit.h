// Changes to the terms of one job or of all: weight, priority and socket limits.
#ifndef CLI_CTL_EDIT_JOB_EDIT_H
#define CLI_CTL_EDIT_JOB_EDIT_H

#include "cli/ctl/base/options.h"
#include "cli/ctl/model/view.h"

// All zeros changes nothing.
struct job_edit {
    pid_t pid; // of the job or one of its processes; 0 for every job, later ones too
    bool has_weight;
    bool has_priority;
    bool has_rate[SOCKET_LIMITS];
    struct job_terms terms;
    // For a job that has no pool of its own.
    bool has_own_rate[DIRECTIONS];
    uint64_t own_rate[DIRECTIONS];
};

// `member` is the pid by which the pool was named, or 0.
bool job_edit_parse(struct job_edit *edit, const struct options *options,
                    const struct settings *typed, pid_t member, struct text *why);

// The job that it is for, or NULL.
const struct shared_job *job_edit_subject(const struct job_edit *edit, const struct view *view);

// All that can fail, so that a refused change changes nothing.
bool job_edit_prepare(const struct job_edit *edit, const struct view *view, struct text *why);

// Members notice a limit that was off once a source that they use has changed.
void job_edit_apply(const struct job_edit *edit, const struct view *view);

// Of every job's socket limits.
void job_edit_set_burst(const struct view *view, struct burst burst);

#endif
