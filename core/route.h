// The limits that apply to one socket: a chain for each direction, and the quotas.
#ifndef CORE_ROUTE_H
#define CORE_ROUTE_H

#include "core/endpoint.h"
#include "core/flow.h"

struct throttle;

// Like limiters, routes are never unmapped, and a chain's links always point at limiters, because a
// call in one thread may race with a close in another.
struct route {
    struct chain chain[DIRECTIONS];
    struct throttle *throttle;
    bool needs_peer; // rules, exceptions or PER_HOST are set
    bool counted;    // somebody reads the byte counts
};

// Locked. Never NULL. Where nothing depends on the socket or its peer, all sockets get the same
// route. Until it is aimed, it leads through the main limits.
struct route *route_open(struct throttle *throttle);

// Locked. Its flows must have been cancelled.
void route_close(struct route *route);

// Locked. Leads one direction through the limits of `peer`: once for a connected socket, and for
// each datagram of an unconnected one. `flow` is that direction's, and is rebound if the chain
// changes. Returns whether it was.
bool route_aim(struct route *route, struct flow *flow, const struct endpoint *peer);

// The rest needs no lock.

bool route_is_aimed_at(const struct route *route, enum direction direction,
                       const struct endpoint *peer);

// The limiter whose bucket alone decides about a call, or NULL where there is more to ask: a longer
// chain, a quota or a timetable.
struct limiter *route_shortcut(const struct route *route, enum direction direction);

// Turns timetables over when it is time. Call it before asking a flow for tokens.
void route_tick(const struct route *route);

// Records bytes that have passed, if the route is `counted`.
void route_count(const struct route *route, enum direction direction, uint64_t bytes);

enum quota_answer {
    QUOTA_GRANTED,
    QUOTA_BUSY,  // calls in flight hold the rest, and may give some back
    QUOTA_SPENT, // the call fails with EDQUOT
};

bool route_has_quota(const struct route *route, enum direction direction);

// Sets aside `*bytes` of every quota, or lowers it to what is left unless `whole` is set. After
// QUOTA_GRANTED, route_settle_quota must follow; `used` may exceed `taken` for a datagram received.
enum quota_answer route_take_quota(const struct route *route, enum direction direction,
                                   uint64_t *bytes, bool whole);
void route_settle_quota(const struct route *route, enum direction direction, uint64_t taken,
                        uint64_t used);

#endif
