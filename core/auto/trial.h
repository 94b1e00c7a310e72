// Finds out whether a delay follows the job's own rate.
//
// The job sends slowly for a moment, the dip, and then about as fast as the link can, the pulse. If
// its bytes wait in a queue, what the pulse sends on top lengthens that queue by a known time. A
// longer route does not notice, and neither does a queue on the way back.
//
// A round trip tells of the moment at which its packet left, so the trial sorts them by that time.
#ifndef CORE_AUTO_TRIAL_H
#define CORE_AUTO_TRIAL_H

#include "core/auto/observation.h"

enum trial_stage {
    TRIAL_NONE,
    TRIAL_DIP,
    TRIAL_PULSE,
    TRIAL_WAIT, // for the round trips of the pulse
};

enum finding {
    FINDING_NOT_YET,
    FINDING_FOREIGN,
    FINDING_FOLLOWS,
    FINDING_UNCLEAR, // the pulse was too weak to show
    FINDING_SPOILT,  // the delay fell meanwhile, which may have hidden a rise
};

// Stored word for word, as part of a governor. Times count from the start of the dip.
struct trial {
    int64_t stage;
    int64_t is_routine; // the delay was foreign last time, so nothing waits for an answer
    int64_t now_ms, pulse_ms;
    int64_t dip_rate, pulse_rate;
    int64_t most_delivered; // since the dip
    int64_t lowest_us, highest_us;
    int64_t marks; // how many of `first` and `turn` are set
    int64_t bytes; // delivered since `first`
    struct trial_mark {
        int64_t sent_ms, delay_us, bytes;
    } first, turn;              // the ends of the dip
    int64_t above_us, below_us; // how far the delay has left the dip's trend since
};

// What the link is taken to be like.
struct trial_link {
    int64_t capacity;
    int64_t noise_us;
    bool is_capacity_known; // else it may be far higher, and the effect of a pulse far less
    bool is_dip_enough;     // a delay that stays flat through it needs no pulse
};

void trial_begin(struct trial *trial, bool is_routine);

// `rate` is the one that has been in force since the last step. A finding ends the trial.
enum finding trial_step(struct trial *trial, const struct observation *seen, int64_t rate,
                        const struct trial_link *link);

// The rate to go on with, where the governor would set `rate`.
int64_t trial_rate(const struct trial *trial, int64_t dip_rate, int64_t pulse_rate, int64_t rate);

#endif
