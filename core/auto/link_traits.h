// What a link is like, apart from its capacity: how much its delay jitters, how deep its queue is,
// whether it loses packets at random, and whether its capacity moves by itself, as a radio's does.
#ifndef CORE_AUTO_LINK_TRAITS_H
#define CORE_AUTO_LINK_TRAITS_H

#include "core/auto/observation.h"

// Stored word for word, as part of a governor.
struct link_traits {
    int64_t delay_us, earlier_delay_us; // of the last two steps
    int64_t usual_delay_us;             // over the last few
    int64_t noise_us;                   // how much the delay bends from step to step
    int64_t jitter_us;                  // the delay that such noise explains
    int64_t after_queue_ms; // what is left of a time in which noise is no sign of jitter
    int64_t depth_us;       // the longest recent delay
    int64_t overflow_us;    // the lasting delay when packets were last lost at about that depth
    int64_t overflowed_ms;  // for how much longer that counts as recent
    int64_t strays;         // recent losses without a queue less those with one, in thousandths
    int64_t had_loss;
    int64_t ragged_us; // as `noise_us`, but whatever the load
    int64_t rough_us;  // the same over many seconds; a calm spell clears it
    int64_t swing;     // how much one measure of the capacity differs from the next, in thousandths
    int64_t last_capacity;
};

// How the job is using the link.
struct link_load {
    int64_t delivered, peak;
    int64_t sending_rate; // at which the link is taken to send a turn
    bool is_draining;
    bool is_bursty;  // it pauses, goes both ways, or is speeding up
    bool is_stirred; // by a pulse or a rival, so the delay's bends are not the link's
};

enum loss {
    LOSS_NO_SIGN,   // there was none, or nothing explains it
    LOSS_AT_RANDOM, // also between losses, on a path that has such
    LOSS_BY_OVERFLOW,
};

// Takes in a step's delay and loss. Call link_traits_end_step once the step is over.
enum loss link_traits_measure(struct link_traits *traits, const struct observation *seen,
                              const struct link_load *load);
void link_traits_end_step(struct link_traits *traits, int64_t delay_us);

// For what was delivered during a brief queue. Returns how far that is from the last, in
// thousandths.
int64_t link_traits_note_capacity(struct link_traits *traits, const struct observation *seen,
                                  int64_t capacity);

// Its queue overflows before it has delayed much.
bool link_is_shallow(const struct link_traits *traits);

// From 0, for a steady capacity, to 1000.
int64_t link_fickleness(const struct link_traits *traits);

// The time that a turn takes to send.
int64_t link_sending_us(const struct link_traits *traits, int64_t sending_rate);

// What a round trip may have on top of the shortest without any queue.
int64_t link_floor_us(const struct link_traits *traits, int64_t sending_rate);

#endif
