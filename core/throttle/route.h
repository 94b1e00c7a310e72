// The limits that apply to one socket: a chain for each direction, and the quotas.
#ifndef CORE_THROTTLE_ROUTE_H
#define CORE_THROTTLE_ROUTE_H

#include "core/policy/endpoint.h"
#include "core/tokens/flow.h"
#include "core/tokens/quota.h"
#include "core/tokens/refiller.h"

struct limiter_pair;
struct throttle;

// Linux picks a client's port from here up, unless it is told otherwise.
#define EPHEMERAL_PORT_MIN 32768

enum peer_role {
    PEER_IS_SERVER,
    PEER_IS_CLIENT,
    PEER_ROLE_UNKNOWN, // of a datagram: it is a client if it wrote first
};

// Added to `counter_count` where peers' traffic is counted too, and where jobs keep sums.
#define COUNTS_PEERS 0x100U
#define COUNTS_JOBS 0x200U

// Of a connection with both ends in one job. Its bytes count once, as exempt ones. The end that
// connected is held to the job's rates, apart from other traffic, and the other to PER_CLIENT
// alone.
struct inside {
    uint8_t pools; // a bit for each in which the ends have the same job
    bool is_accepted;
};

// What goes with one direction's chain.
struct route_direction {
    struct limiter *_Atomic shortcut;
    _Atomic unsigned pools; // a bit for each from which the peer is not exempt
    _Atomic unsigned counter_count;
    _Atomic uint64_t *counters[POOLS_MAX];
    bool exempt; // in every pool
    bool aimed;
    struct endpoint peer;
    uint8_t role;         // an enum peer_role, as it was aimed
    uint8_t client_pools; // a bit for each pool that takes the peer for a client
    // Those for PER_CONN are the same in both directions.
    struct limiter_pair *pairs[POOLS_MAX][SOCKET_LIMITS];
};

// Like limiters, routes are never unmapped, and a chain's entries always point at limiters,
// because a call in one thread may race with a close in another.
struct route {
    struct chain chain[DIRECTIONS];
    struct throttle *throttle;
    struct refiller *refiller;
    const _Atomic unsigned *pools_with_quota; // the throttle's
    bool needs_peer;                          // rules, exceptions, PER_HOST or PER_CLIENT are set
    bool counted;                             // somebody reads the byte counts
    struct inside inside;
    uint8_t missed_callers; // a bit for each pool whose PER_CLIENT came after the socket
    uint64_t shape;         // the throttle's, when it was opened
    struct route_direction direction[DIRECTIONS];
};

// Locked. Never NULL. Where nothing depends on the socket or its peer, all sockets get the same
// route. Until it is aimed, it leads through the main limits.
struct route *route_open(struct throttle *throttle);

// Locked. Its flows must have been cancelled.
void route_close(struct route *route);

// Locked. Leads one direction through the limits of `peer`: once for a connected socket, and for
// each datagram of an unconnected one. `flow` is that direction's, and is rebound if the chain
// changes. Returns whether it was.
bool route_aim(struct route *route, struct flow *flow, const struct endpoint *peer,
               enum peer_role role);

// Locked. Closes a stale route and returns its successor, to which both flows are moved. It is
// aimed where the old one was, if that knew its peer.
struct route *route_renew(struct route *route, struct flow *up, struct flow *down);

// Locked. Likewise, for a connection that has turned out to have its other end in the job.
struct route *route_turn_inside(struct route *route, struct flow *up, struct flow *down,
                                struct inside inside);

// The rest needs no lock.

// One pool's totals by peer, for the whole pool or for one job.
struct peer_list {
    struct peer_totals *totals;
    uint32_t job;
};

#define PEER_LISTS_MAX (POOLS_MAX + SUMMED_JOBS_MAX)

// Those in which a direction counts, the innermost pool's first. Returns how many.
size_t route_peer_lists(const struct route *route, enum direction direction,
                        struct peer_list lists[PEER_LISTS_MAX]);

// Gives the peer a place in those, and sets the mark. route_aim does this itself.
void route_mark_peer(const struct route *route, enum direction direction, const uint8_t address[16],
                     struct peer_mark *mark);

// Whether a connection's peer is worth finding out for the totals alone.
bool route_counts_peers(const struct route *route);

// What book_look_up makes of the peer in each pool. `peer` may be NULL.
void route_look_up(const struct throttle *throttle, const struct endpoint *peer,
                   int rules[POOLS_MAX]);

// Whether the throttle's shape has changed since it was opened.
bool route_is_stale(const struct route *route);

bool route_is_aimed_at(const struct route *route, enum direction direction,
                       const struct endpoint *peer);

// A bit for each pool whose quota applies. A pool may get one while the socket is open.
static inline unsigned route_quotas(const struct route *route, enum direction direction)
{
    return LOAD_RELAXED(&route->direction[direction].pools) & LOAD_RELAXED(route->pools_with_quota);
}

static inline bool route_has_quota(const struct route *route, enum direction direction)
{
    return route_quotas(route, direction) != 0;
}

// The limiter whose bucket alone decides about a call, or NULL where there is more to ask: a longer
// chain, a quota or a timetable. Also NULL for an empty chain.
static inline struct limiter *route_shortcut(const struct route *route, enum direction direction)
{
    if (route_has_quota(route, direction))
        return NULL;
    return atomic_load_explicit(&route->direction[direction].shortcut, memory_order_acquire);
}

// A bit for each pool whose `auto` sets a rate for this direction. The process's limiters
// learn of `auto` here.
unsigned route_auto_pools(const struct route *route, enum direction direction);

#endif
