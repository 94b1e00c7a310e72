// The governor's phases, and what they share. Only the governor's own files include this.
#ifndef CORE_AUTO_PHASES_H
#define CORE_AUTO_PHASES_H

#include "core/auto/governor.h"

#define CLEAR_US 2000 // a change of the delay that is more than noise

// In thousandths: of the knee, and of full fickleness.
#define RETURN_SHARE 960
#define FICKLE 300

// Up to `drained_us` there is no queue, and from `queued_us` on there surely is one.
struct levels {
    int64_t room_us, drained_us, queued_us;
};

static inline bool is_on_trial(const struct governor *governor)
{
    return governor->foreign.trial.stage != TRIAL_NONE;
}

// The program sends by fits and starts, as with small files. Its own bursts then stir the delay.
static inline bool is_fitful(const struct governor *governor)
{
    return governor->fitful_ms > 0;
}

static inline bool is_fickle(const struct governor *governor)
{
    return link_fickleness(&governor->link) >= FICKLE;
}

// Whether the rate is one that the link has carried without a queue.
static inline bool is_early(const struct governor *governor)
{
    return governor->rate <
           thousandths(max_i64(governor->knee, thousandths(governor->peak, 850)), 980);
}

// A job that began behind a rival's queue has never seen the link empty, and its pulse is too weak
// to show. So until the capacity is known, only a short delay gets the benefit of the doubt.
static inline bool may_be_foreign(const struct governor *governor, int64_t delay_us)
{
    return !is_fickle(governor) &&
           (governor->knows_capacity ||
            (governor->link.overflowed_ms == 0 && delay_us < FOREIGN_SHORT_US));
}

// In draining.c.

void draining_begin(struct governor *governor, const struct observation *seen);

// Ends the draining if the queue is gone. This and the next return true if the delay has turned out
// to be the path's own.
bool draining_check(struct governor *governor, const struct observation *seen, struct levels levels,
                    bool overflows);

// `last_rate` has been in force since the last step.
bool draining_cut(struct governor *governor, const struct observation *seen, struct levels levels,
                  int64_t last_rate);

// In growing.c, which is also for the start.

bool growing_meets_a_queue(struct governor *governor, const struct observation *seen,
                           struct levels levels);
void growing_step(struct governor *governor, const struct observation *seen, struct levels levels);

#endif
