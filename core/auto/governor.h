// The control law of `auto`: from a queueing delay and a delivered rate to the next rate.
//
// It raises the rate until a queue appears, and then sends less than is being delivered until the
// queue is gone. Alone on the link, what is delivered meanwhile is the link's capacity, so it comes
// back to just under that. Beside a rival the queue stays, and what is delivered falls with every
// cut. A delay that the cut does not move is put on trial, and if it is foreign the cut is undone.
// docs/design/auto.md has the whole method.
#ifndef CORE_AUTO_GOVERNOR_H
#define CORE_AUTO_GOVERNOR_H

#include "core/auto/foreign_delay.h"
#include "core/auto/link_traits.h"

enum governor_phase {
    PHASE_STARTING, // it has met no queue yet
    PHASE_GROWING,
    PHASE_DRAINING,
};

// Stored word for word in a shared pool. All zeros is a fresh start.
struct governor {
    int64_t phase;
    int64_t phase_ms; // how long it has lasted
    int64_t rate;
    int64_t
        flight_bytes;  // the most that an upload should have under way; 0 if only the rate counts
    int64_t delivered; // smoothed
    int64_t knee;      // what was delivered while there last was a queue
    int64_t peak;      // the highest recent knee: the link's capacity, as far as is known
    int64_t knows_capacity; // two queues of our own in a row have agreed on it
    int64_t rest_ms;        // what is left of a wait before it grows again
    int64_t raised_ms;      // how long the delay has been above "drained"
    int64_t wobble_us;      // about the delay's largest falls while starting
    int64_t early_queues;   // in a row, in a shallow buffer, at rates that had none before
    int64_t fitful_ms;      // what is left of a time after the program's last pause
    int64_t has_returned;   // the last draining was undone without a finding

    // Of this draining.
    struct position {
        int64_t phase, phase_ms, rate, delivered, knee, peak;
    } before;
    int64_t was_waiting; // it began in the other direction's turn
    int64_t highest_us;
    int64_t dip_knee;  // the knee before a trial's dip lowered it
    int64_t steady_ms; // how long the delay has stayed near `steady_us`
    int64_t steady_us;

    struct link_traits link;
    struct foreign_delay foreign;
};

// Moves `rate` on. Returns true if the delay has stayed for so long that it is the path's own.
bool governor_step(struct governor *governor, const struct auto_bounds *bounds,
                   const struct observation *seen);

// In place of a step, while nothing arrives because the program is reading what came earlier.
void governor_read_on(struct governor *governor, const struct auto_bounds *bounds,
                      int64_t elapsed_ms);

// So a download's window must not follow the round trip.
bool governor_sees_queue(const struct governor *governor);

// Brings `rate` within the bounds.
void governor_confine(struct governor *governor, const struct auto_bounds *bounds);

// The link may be another by now, so the rate is found afresh.
void governor_restart(struct governor *governor, const struct auto_bounds *bounds);

#endif
