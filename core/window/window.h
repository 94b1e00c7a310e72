// How large the window of a download that the limit holds back should be.
//
// Slow reads reach the wire only once the receive buffer is full. Until then the senders fill the
// link's queue, so the sum of all buffers decides how long the neighbours suffer. Each socket
// therefore gets what its own share of the rate needs over its own round trip. The share is
// measured, so sockets need not know of each other, also in different processes.
//
// This only decides. core/os/rcvbuf.h asks the kernel, and tells it.
#ifndef CORE_WINDOW_WINDOW_H
#define CORE_WINDOW_WINDOW_H

#include "core/base/tcp_sample.h"
#include "core/tokens/chain.h"
#include "core/window/auto_window.h"

// The atomic fields may be used without the lock.
struct window {
    _Atomic int64_t looked_ns;  // 0 before the first look
    _Atomic uint64_t rate;      // the limit then
    _Atomic int64_t owed_bytes; // to be read before the next look is worth its system calls
    _Atomic bool was_held;      // since the last look
    _Atomic bool had_spare;     // tokens went unused, also since then
    _Atomic bool is_near;       // the round trip is as short as within one machine
    int64_t held_ns;            // the last look that found it so
    uint64_t read_bytes;        // by the last look
    uint64_t offered_until;     // how far the peer may have been told to send
    uint64_t largest_size;      // that the buffer has had
    uint64_t share;             // bytes a second
    uint32_t sharers;           // that the first guess at it allows for
    uint32_t least_trip_us;
    uint32_t trip_us; // what the window allows for; it grows whenever the reader runs dry
    bool is_guessed;  // the share has not been measured yet
    // Under `auto`, as of the last read.
    _Atomic uint64_t auto_rate, pool_bytes;
    _Atomic bool sees_queue;
    struct auto_window under_auto;
};

// A buffer's size is in the kernel's measure, in which a byte of payload takes up to two.
struct window_facts {
    struct tcp_sample tcp;
    int64_t now_ns;
    uint64_t rate;
    uint64_t unread_bytes;
    uint64_t least_bytes; // the program may wait for that many to be there at once
    uint64_t buffer_size;
    uint64_t buffer_used;
};

struct window_plan {
    uint64_t buffer_size;  // never too small for what the peer has been offered
    uint64_t flight_bytes; // the most to offer from now on
    bool is_last;          // the limit holds it no longer, so the kernel takes over again
};

// A window cannot be taken back, and the kernel's first is 64 KiB, so a few dozen connections that
// start together flood a slow link for seconds. Where a low limit already has many, the next starts
// with a small buffer, which the kernel grows from there. Returns its size, or 0 for the kernel's.
uint64_t window_opening_bytes(uint64_t rate, uint64_t connections);

// For a socket that has just been held back, as one of that many. A look is due at once.
void window_init(struct window *window, uint64_t connections);

// The limit has cut a read short, or put it off.
void window_note_held(struct window *window);

// After each read. Returns whether a look is due.
bool window_note_read(struct window *window, const struct chain *chain, uint64_t bytes,
                      int64_t now_ns);

// Locked.
struct window_plan window_look(struct window *window, const struct window_facts *facts);

#endif
