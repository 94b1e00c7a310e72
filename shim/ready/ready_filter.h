// Sifts what the kernel says is ready, so that a socket looks ready only when its next call will
// move. One filter serves one wait, in as many passes as that takes.
#ifndef SHIM_READY_READY_FILTER_H
#define SHIM_READY_READY_FILTER_H

#include "core/tokens/nap.h"
#include "shim/socket/sock.h"
#include "shim/sys/libc.h"

// poll's bits, which epoll shares.
#define EVENTS_IN (POLLIN | POLLRDNORM)
#define EVENTS_OUT (POLLOUT | POLLWRNORM | POLLWRBAND)
#define EVENTS_HANGUP (POLLHUP | POLLRDHUP)

struct ready_filter {
    bool locked;
    bool is_repeat;        // of the same wait, so the sockets that wait have been verified
    bool blind_to_hangups; // select does not report them
    int64_t wake_ns;       // when the first socket that was held back should be funded, or NEVER_NS
    // Not 0 if the pass has a single event, so that holding it back leads to a sleep, at most
    // until then.
    int64_t nap_deadline_ns;
    struct nap nap;
};

// What is left of one descriptor's events.
struct sifted {
    uint32_t events;
    unsigned held; // a bit for each direction whose flow now waits
};

// Whether `events` can be reported as they are. It needs no lock, and mostly says yes.
bool ready_filter_passes(struct sock *sock, uint32_t events);

// Takes the lock for the rest of the pass.
void ready_filter_lock(struct ready_filter *filter);

// Takes the lock. `wanted` is what the program asked about.
struct sifted ready_filter_sift(struct ready_filter *filter, struct sock *sock, int fd,
                                uint32_t wanted, uint32_t events);

// For poll and select: all that for whatever `fd` is. It may begin a nap in place of taking the
// lock, which the caller must end.
uint32_t ready_filter_descriptor(struct ready_filter *filter, int fd, uint32_t wanted,
                                 uint32_t events);

// What to stop asking about while `held` directions wait.
uint32_t ready_filter_events_of(unsigned held);

// The directions in which `fd` waits for tokens.
unsigned ready_filter_waiting(const struct ready_filter *filter, int fd);

// After each pass.
void ready_filter_end(struct ready_filter *filter);

#endif
