// A connection on a slow network. Its bytes, its ends and its failure each wait their time in the
// relay, after the rate limit has let them pass.
//
//     socket -> limits -> stream (core/network) -> other socket
#ifndef CLI_RELAY_TCP_TRANSIT_H
#define CLI_RELAY_TCP_TRANSIT_H

#include "cli/relay/job/path.h"
#include "cli/relay/loop/alarm.h"
#include "cli/relay/tcp/connection.h"
#include "cli/relay/tcp/injection.h"
#include "core/network/silence.h"
#include "core/network/stream.h"

// Of a connection's dice, after those of its two streams.
enum {
    PURPOSE_HANDSHAKE = DIRECTIONS,
    PURPOSE_FAULT,
};

struct transit {
    struct alarm alarm;
    struct connection *connection;
    struct path path;
    uint32_t news; // as of which it has that path
    bool is_counted;
    struct dice dice;
    struct injection injection;
    struct stream stream[DIRECTIONS];
    int64_t opens_ns; // when the answer to its connect arrives; 0 until that is known
    int64_t fails_ns; // likewise for the news of its failure
    struct silence silence;
    int64_t gives_up_ns; // in an outage, by the socket's own timeouts

    // One reading serves a whole turn, so that nothing falls due between two questions.
    int64_t now_ns;
    struct conditions conditions;
};

// Gives the connection a `transit` if it needs one. Returns 0 or why it cannot go on. This one is
// for a connect that is about to go out.
int transit_begin_dial(struct connection *connection);
int transit_begin_accept(struct connection *connection);

// Gives every connection a turn after a change to a pool's network or rules.
void transits_follow_pools(void);

// Starts each turn. A connection that was open before the network became slow joins it here,
// and one that was reset, or has given up in an outage, is closed.
void transit_refresh(struct connection *connection);

// Ends each turn: plans the next.
void transit_plan(struct transit *transit);

void transit_close(struct connection *connection);

// The real connect has been answered. Whether the program may hear of that yet.
bool transit_lets_open(struct transit *transit);

// Likewise for a failure of either side.
bool transit_lets_fail(struct transit *transit);

// The least that a crossing takes, so that a bound made of it leaves the jitter its full range.
int64_t transit_least_delay_ns(const struct transit *transit, enum direction way);

// How many bytes may be read from `from` now.
uint64_t transit_room(const struct end *from);

// Each takes what was read from it. Without memory the first takes less, and the connection fails.
uint64_t transit_put(const struct end *from, struct offer offer);
void transit_put_end(const struct end *from);

// Whether bytes from it, or else its end, have crossed.
bool transit_has_arrivals(const struct end *from);

// Whether its bytes arrive in smaller pieces than they were written in.
bool transit_cuts(const struct end *from);

// What has been read from it and not yet passed on. 0 without a transit.
uint64_t transit_bytes(const struct end *from);

// Whether only time keeps it from moving on, or only an outage. False without a transit.
bool transit_awaits_time(const struct connection *connection);
bool transit_is_blocked(const struct connection *connection);

#endif
