// Limits a download on the wire too, by giving its socket the sizes that core/window/window.h
// plans.
#ifndef CORE_OS_RCVBUF_H
#define CORE_OS_RCVBUF_H

#include <sys/socket.h>

#include "core/window/window.h"

enum rcvbuf_owner {
    RCVBUF_KERNELS, // it grows by itself
    RCVBUF_OURS,
    RCVBUF_PROGRAMS,
};

// Locked. Takes one look at the socket, and returns whose its buffer is then. The program may wait
// for `least_bytes` to be there at once. Under RATE_UNLIMITED the buffer goes back to the kernel.
enum rcvbuf_owner rcvbuf_fit(int fd, struct window *window, uint64_t rate, uint64_t least_bytes,
                             int64_t now_ns);

// Before a connect to `peer`, with what window_opening_bytes says. False if it left the socket
// alone.
bool rcvbuf_open_small(int fd, uint64_t bytes, const struct sockaddr *peer, size_t length);

// Makes room for `bytes` in a buffer that is the kernel's.
void rcvbuf_grow(int fd, uint64_t bytes);

// Also for a socket that another process has fitted. Before Linux 5.15 a size that the program has
// set passes for the kernel's.
enum rcvbuf_owner rcvbuf_owner(int fd);

// The kernel silently caps SO_RCVBUF at this, though it grows buffers of its own far beyond.
uint64_t rcvbuf_largest_bytes(void);

void rcvbuf_set(int fd, uint64_t bytes, bool grows);

// Leaves the window to the buffer's size alone.
void rcvbuf_unclamp(int fd);

#endif
