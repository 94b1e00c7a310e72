// Turns the kernel's running figures for one direction of a TCP connection into samples.
#ifndef CORE_AUTO_GAUGE_H
#define CORE_AUTO_GAUGE_H

#include <stddef.h>

#include "core/auto/paths.h"
#include "core/base/limit.h"
#include "core/base/tcp_sample.h"

// The counters run from the start of the connection, and may wrap.
struct gauge_reading {
    uint32_t smoothed_us; // the kernel's average of the round trip; 0 if it has none
    uint32_t updates;     // packets that may have moved that average
    uint32_t age_ms;      // of the last of them
    uint32_t least_us;
    uint32_t bytes;   // that have crossed the network
    uint32_t backlog; // written and not yet delivered, or delivered and not yet read
    uint32_t unsent;
    uint32_t losses;
    uint32_t calls; // of the program's that moved bytes
    // A receiver's average since Linux 6.16. It takes a shorter round trip as it is, and a longer
    // one only from a packet that finds nothing unread.
    bool rises_only_when_empty;
    bool is_odd;      // the number of segments under way, so the peer may hold back an answer
    bool is_climbing; // the average's last move was up; gauge_sample keeps this
};

// `queued` is what SIOCOUTQ or SIOCINQ gives.
struct gauge_reading gauge_read(const struct tcp_sample *tcp, enum direction direction,
                                uint32_t queued);

// `before` is NULL for a connection that is seen for the first time. The caller names the path.
struct path_sample gauge_sample(const struct gauge_reading *before, struct gauge_reading *now,
                                enum direction direction);

// What a connection outside the job can tell.
struct path_sample gauge_borrow(struct path_sample sample);

// Of the round trips to one peer, the shortest counts, so this mends those that may be too short. A
// receiver's err low as often as high, and those below the median are dropped. `count` is at
// most 32.
void gauge_compare(struct path_sample *samples, size_t count, enum direction direction);

#endif
