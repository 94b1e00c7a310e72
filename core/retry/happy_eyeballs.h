// Recognises the loser of an IPv4/IPv6 race ("happy eyeballs").
//
// Host names are out of sight here. So an abandoned attempt has lost a race if one to the same port
// in the other family succeeded within EYEBALLS_RACE_NS of its start. Most programs abandon the
// loser after that success, but some do so before they even start the winner.
#ifndef CORE_RETRY_HAPPY_EYEBALLS_H
#define CORE_RETRY_HAPPY_EYEBALLS_H

#include "core/retry/destination.h"

// RFC 8305 puts at most this between the attempts of one race.
#define EYEBALLS_RACE_NS INT64_C(2000000000)
#define RACE_LANES 31

// The latest events of one family, for the ports that share the lane.
struct race_lane {
    _Atomic uint64_t win; // the time of a success, with its low 16 bits replaced by the port
    struct destination *abandoned;
};

struct happy_eyeballs {
    struct race_lane lanes[2][RACE_LANES];
};

// Whether an attempt that is being abandoned has already lost.
bool eyeballs_has_lost(struct happy_eyeballs *eyeballs, const struct endpoint *peer,
                       int64_t started_ns, int64_t now_ns);

// Locked. `destination` was just blamed for an attempt that may still lose.
void eyeballs_note_abandoned(struct happy_eyeballs *eyeballs, struct destination *destination,
                             int64_t started_ns, uint64_t cost);

void eyeballs_note_win(struct happy_eyeballs *eyeballs, const struct endpoint *peer,
                       int64_t now_ns);

// Locked. Takes the blame off the attempt that `winner` beat.
void eyeballs_pardon_loser(struct happy_eyeballs *eyeballs, const struct endpoint *winner,
                           int64_t now_ns);

#endif
