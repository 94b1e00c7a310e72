// Feeds `auto` with what the kernel knows about this process's TCP connections.
#ifndef CORE_OS_AUTO_WATCH_H
#define CORE_OS_AUTO_WATCH_H

#include "core/throttle/route.h"

// Call it when bytes have moved on a route. `fd` is the connection to the peer, or -1 if that is
// not TCP. It takes no lock, and makes system calls only when a step of `auto` is due.
void auto_watch(const struct route *route, enum direction direction, int fd, uint64_t bytes);

// For a call of `wanted` bytes on a TCP connection that the permit cuts short. Under `auto` it
// moves the cut to where the kernel's round trips stay true: a send ends where the peer will
// acknowledge it at once, and a receive takes a few more if that empties the queue. Those are paid
// for afterwards.
void auto_watch_fit(const struct route *route, int fd, uint64_t wanted, struct permit *permit);

#endif
