// The loop that poll, select and epoll share: ask the kernel, sift the answer, and if nothing is
// left, wait again for the time that remains.
#ifndef SHIM_READY_WAITER_H
#define SHIM_READY_WAITER_H

#include <time.h>

#include "shim/ready/ready_filter.h"

// A timeout that the kernel will refuse. The hook then just makes the real call.
#define TIMEOUT_INVALID (-1)

// A hook embeds this at the start of a struct of its own. Timeouts are durations, or NEVER_NS.
struct waiter {
    // The real call, on the program's own descriptors.
    int (*ask)(struct waiter *waiter, int64_t timeout_ns);
    // Removes what must be held back from the `ready` results, and returns how many are left.
    int (*sift)(struct waiter *waiter, struct ready_filter *filter, int ready);
    // The real call without the sockets that wait for tokens. Only an error matters of its result.
    // NULL for epoll, where those are parked in the kernel.
    int (*doze)(struct waiter *waiter, struct ready_filter *filter, int64_t timeout_ns);
    // Reports only the sockets that waiter_takes_refusal names, and counts them. NULL for epoll.
    int (*report_refused)(struct waiter *waiter);
    const sigset_t *mask; // for the real call, or NULL
};

int waiter_run(struct waiter *waiter, int64_t timeout_ns);

// A program whose send fails counts on a broken connection, and may wait to read its end. So after
// EDQUOT a stream is reported readable once, and the receive then fails too.
void waiter_note_refusal(struct sock *sock);
bool waiter_takes_refusal(int fd);

int64_t timeout_from_ms(int ms);
int64_t timeout_from_parts(int64_t seconds, int64_t ns);
int timeout_to_ms(int64_t timeout_ns);

// These work on every kind of timespec. The second gives a pointer, which is NULL for NEVER_NS.
#define TIMEOUT_FROM_TIMESPEC(pointer)                                                             \
    ((pointer) ? timeout_from_parts((pointer)->tv_sec, (pointer)->tv_nsec) : NEVER_NS)
#define TIMEOUT_TO_TIMESPEC(type, timeout_ns)                                                      \
    ((timeout_ns) == NEVER_NS                                                                      \
         ? NULL                                                                                    \
         : &(type){.tv_sec = (timeout_ns) / NS_PER_S, .tv_nsec = (timeout_ns) % NS_PER_S})

#endif
