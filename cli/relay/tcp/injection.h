// Carries out a connection's fault. Its client is the side that connected: the program, or for an
// accepted connection the peer. All but the reset of an open one act on what goes to the client.
#ifndef CLI_RELAY_TCP_INJECTION_H
#define CLI_RELAY_TCP_INJECTION_H

#include <sys/uio.h>

#include "cli/relay/tcp/connection.h"
#include "core/network/fault.h"

struct injection {
    struct fault fault;
    unsigned pool; // that it comes from
    bool has_struck;
    int64_t sliced_ns;     // when the latest slice was passed on
    int64_t next_slice_ns; // when to see whether it has been read; 0 once it has
};

// Each needs the connection to have a transit.

// When the path is new, or may have changed.
void injection_choose(struct transit *transit);

// For a connection that is just beginning. Whether it is refused.
bool injection_refuses(struct transit *transit);

// For an open one, before and after bytes move. Returns when time alone gives it more to do.
int64_t injection_advance(struct transit *transit);

// How many more bytes may be read from it.
uint64_t injection_room(const struct end *from);

// How much longer the end of its stream takes.
int64_t injection_delay_end_ns(const struct end *from);

// Whether what has crossed from it has to wait, and whether the news of a failure has.
bool injection_holds_arrivals(const struct end *from);
bool injection_hides_failure(const struct connection *connection);

// Cuts what is about to be passed on to a slice. Returns the number of parts.
unsigned injection_slice(const struct end *from, struct iovec *parts, unsigned count);

#endif
