// Limits a download on the wire too, by sizing its socket's receive buffer.
//
// Slow reads alone do not: the kernel grows the buffer, and the sender runs megabytes ahead. A
// quarter second of the rate stops that, and still lets a download reach the rate over a long path.
#ifndef CORE_OS_RCVBUF_H
#define CORE_OS_RCVBUF_H

#include <stdbool.h>
#include <stdint.h>

// What has been done to a buffer. The steps between these are sizes, each a quarter larger than the
// last, so that a limit that keeps changing a little costs no system calls.
enum {
    RCVBUF_UNTOUCHED = 0,
    RCVBUF_LEFT_TO_KERNEL = UINT8_MAX - 1,
    RCVBUF_PROGRAMS_OWN,
};

// The step for a buffer that is at `step` now, under `rate`, and must hold `least_bytes`.
uint8_t rcvbuf_step_for(uint8_t step, uint64_t rate, uint64_t least_bytes);

// Takes the buffer from one step to another. Returns where it is then.
uint8_t rcvbuf_move(int fd, uint8_t from, uint8_t to);

// Whether SO_RCVBUF has been set. Before Linux 5.14 the answer is always no.
bool rcvbuf_is_locked(int fd);

// The kernel silently caps SO_RCVBUF at this, though it grows buffers of its own far beyond.
uint64_t rcvbuf_largest_bytes(void);

void rcvbuf_set(int fd, uint64_t bytes, bool grows);

#endif
