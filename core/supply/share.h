// How the processes of a pool share one rate source: by priority, then by the weights of their
// jobs, and within a job in the order in which they asked.
//
// A process leaves unspent in the source what it owes to those who come before it, but never as
// much as the burst. So nobody ever waits for another: whatever they fail to take piles up past
// that mark, and goes to the next. A job that is killed or stopped costs no time at all.
#ifndef CORE_SUPPLY_SHARE_H
#define CORE_SUPPLY_SHARE_H

#include "core/supply/job.h"

// One process's part in a lane. Without a `job` it has no rivals that it knows of.
struct share {
    struct job_record *job;
    struct job_record *jobs;
    struct job_board *board;
    uint8_t lane;
    uint8_t direction;
    // Locked: its place in its job's line, while `asked_ns` is not 0.
    uint64_t ticket_ns;
    int64_t asked_ns;
};

// Without the lock.

// The unspent time that a process which has not lined up must leave alone.
int64_t share_owed_ns(const struct share *share, struct pace pace, int64_t now_ns);

// Whether anybody is in its job's line, or another job is active.
bool share_has_rivals(const struct share *share, int64_t now_ns);

// The process has spent that much of the source's time, or given it back. `slice_ns` is one turn.
void share_charge(const struct share *share, int64_t duration_ns, int64_t slice_ns, int64_t now_ns);
void share_restore(const struct share *share, int64_t duration_ns);

// The rest is locked.

// 0 if the process may reserve `duration_ns` now, which it then must. Otherwise it is in its job's
// line, and asks again after that time.
int64_t share_ask(struct share *share, struct pace pace, int64_t slack_ns, int64_t duration_ns,
                  int64_t now_ns);

// Leaves the line, if it is in it.
void share_withdraw(struct share *share);

#endif
