// PER_CONN, PER_HOST and PER_CLIENT as one process holds them: limiters that come and go with its
// sockets. Every function is locked, unless it says otherwise.
#ifndef CORE_THROTTLE_PEERS_H
#define CORE_THROTTLE_PEERS_H

#include "core/base/arena.h"
#include "core/policy/endpoint.h"
#include "core/tokens/limiter.h"
#include "core/tokens/peer_table.h"

// Where a process finds its job in one pool.
struct job_home {
    struct job_record *record; // its socket limits, or NULL
    struct share share;        // for any lane
    struct peer_table *pool_peers;
};

// One socket limit in both directions, for one socket or one peer.
struct limiter_pair {
    struct limiter limiter[DIRECTIONS];
    _Atomic int64_t spent_until_ns[DIRECTIONS]; // a peer's are in the peer table instead
};

// One pool's socket limits.
struct socket_limits {
    struct job_home home;
    struct limiter *main; // one for each direction; they count the time waited
    struct peer_table *peer_table;
    // Without memory for their own, sockets share these and do not run unlimited.
    struct limiter_pair spares[SOCKET_LIMITS];
};

struct peer;

struct peers {
    struct slab per_conn_slab, peer_slab;
    struct peer *table;
    uint32_t tears;
};

void peers_init(struct peers *peers);

// Finds the table where the job's processes count its peers, or makes one for this process and its
// forks. False without memory.
bool socket_limits_find_table(struct socket_limits *limits);

struct limiter_pair *socket_limits_spare(struct socket_limits *limits, enum socket_limit limit);

// Never NULL. `address` is ignored for PER_CONN. Each hold needs its release, which takes NULL too.
struct limiter_pair *peers_hold(struct peers *peers, struct socket_limits *limits,
                                enum socket_limit limit, const uint8_t *address);
void peers_release(struct peers *peers, struct socket_limits *limits, enum socket_limit limit,
                   struct limiter_pair *pair);

// Without the lock: adds to the traffic of the peer whose pair this is.
void peers_count_bytes(const struct limiter_pair *pair, enum direction direction, uint64_t bytes);

// See peer_table_wrote_first. Asking remembers the answer, which `peers_remember` renews.
bool peers_wrote_first(struct socket_limits *limits, const struct endpoint *peer,
                       enum direction direction);
void peers_remember(struct socket_limits *limits, const struct endpoint *peer, bool wrote_first);

size_t peers_count(const struct peers *peers);

// In a child that was forked while another thread held the lock. Pairs that are held go on working.
void peers_torn(struct peers *peers);

#endif
