// The window of a download under `auto`, which lets in no more than the tokens cover.
//
// Under a fixed limit a window is generous, and a backlog holds the sender back. That will not do
// here. What comes in beyond the rate stands in the link's queue, and since Linux 6.16 a backlog
// also stops the kernel's round trip from rising. So this window is the limit: a little wider than
// the connection's share of the rate while the reader runs dry, and a little narrower otherwise.
#ifndef CORE_WINDOW_AUTO_WINDOW_H
#define CORE_WINDOW_AUTO_WINDOW_H

#include "core/base/base.h"
#include "core/base/tcp_sample.h"

// What `auto` and its pool's traffic were at the last read.
struct auto_pace {
    uint64_t rate;           // 0 if the limit is not `auto`
    uint64_t narrowest_rate; // of all the connection's limits
    uint64_t pool_bytes;
    bool sees_queue;
};

// All zeros before the first look.
struct auto_window {
    int64_t looked_ns;
    uint64_t read_bytes, pool_bytes; // by then
    uint64_t own_sum, pool_sum;      // of late, fading
    uint64_t flight_bytes;
    uint32_t trip_us; // without a queue
};

// Returns the most that the peer may have under way.
uint64_t auto_window_look(struct auto_window *window, const struct tcp_sample *tcp,
                          uint64_t unread_bytes, struct auto_pace pace, int64_t now_ns);

#endif
