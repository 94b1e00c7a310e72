// The part of a delay that does not follow the job's rate: a route that has grown longer, a radio's
// moods, or a queue on the way back. To give way to it would help nobody.
//
// Only a trial makes a delay foreign. What is short then stays so, and later jumps of that size
// need no trial. What is long could hide a rival, so it is tried again every second or so.
#ifndef CORE_AUTO_FOREIGN_DELAY_H
#define CORE_AUTO_FOREIGN_DELAY_H

#include "core/auto/trial.h"

#define FOREIGN_SHORT_US 50000

// Stored word for word, as part of a governor.
struct foreign_delay {
    int64_t delay_us;
    int64_t whole_us, earlier_whole_us; // the whole delay at the last two steps
    int64_t restless_us;                // up to this, a jump is foreign without a trial
    int64_t excused_ms;                 // what is left of a time in which a slow rise is, too
    int64_t found_us;                   // the whole delay at the last finding
    int64_t has_settled; // it was the same before, or so even that it must be the route
    int64_t is_climbing; // the whole delay is
    int64_t rival_ms;    // what is left of a time in which a delay is taken for a rival's
    int64_t since_ms;    // the last draining

    // Of this draining.
    int64_t next_trial_ms;
    int64_t failures, successes; // of its trials; successes count since the last failure
    int64_t has_resisted;        // the delay has ignored a deep cut
    int64_t carried;             // the most that got through in a pulse that failed; 0 if none has
    struct trial trial;
};

// Returns the rest of the step's delay. `sending_us` is what a turn itself takes, and a rise of
// `room_us` is worth a cut.
int64_t foreign_discount(struct foreign_delay *foreign, const struct observation *seen,
                         bool is_draining, int64_t sending_us, int64_t room_us);

static inline bool foreign_is_long(const struct foreign_delay *foreign)
{
    return foreign->delay_us > FOREIGN_SHORT_US;
}

// It must be tried again, though nothing has changed.
bool foreign_is_stale(const struct foreign_delay *foreign);

// The queue that a pulse has made may still be there.
bool foreign_is_settling(const struct foreign_delay *foreign);

void foreign_begin_draining(struct foreign_delay *foreign, const struct observation *seen);
void foreign_end_draining(struct foreign_delay *foreign, bool was_deep);

// All of the delay counts again.
void foreign_forget(struct foreign_delay *foreign);

// So does the next jump, and for a while nothing is tried.
void foreign_note_rival(struct foreign_delay *foreign);

// What the governor knows at a step of its draining.
struct draining {
    int64_t time_ms;
    int64_t rate; // since the last step
    int64_t sending_us;
    bool is_falling;
    bool may_try;
    bool has_ignored_cut; // which was of much of the link
    struct trial_link link;
};

// Starts, runs and ends trials. True if the whole delay has just been found foreign.
bool foreign_try(struct foreign_delay *foreign, const struct observation *seen,
                 struct draining draining);

#endif
