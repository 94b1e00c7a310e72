// PER_CONN and PER_HOST: limits that belong to one process, and come and go with its sockets.
// Every function is locked.
#ifndef CORE_THROTTLE_PEERS_H
#define CORE_THROTTLE_PEERS_H

#include "core/base/arena.h"
#include "core/tokens/limiter.h"

// A peer without sockets stays this long, and then until it has earned its whole burst again.
// Otherwise a client could buy a fresh burst by reconnecting.
#define PEER_LINGER_NS NS_PER_S

// What each socket, and each peer, may have.
struct socket_limits {
    uint64_t per_conn[DIRECTIONS];
    uint64_t per_host[DIRECTIONS];
    struct burst burst;
};

// A limit in both directions with sources of its own.
struct limiter_pair {
    struct rate_source source[DIRECTIONS];
    struct limiter limiter[DIRECTIONS];
};

void limiter_pair_init(struct limiter_pair *pair, const uint64_t rate[DIRECTIONS],
                       struct burst burst, struct refiller *refiller);
void limiter_pair_destroy(struct limiter_pair *pair);

struct peer;

struct peers {
    const struct socket_limits *socket_limits;
    struct refiller *refiller;
    struct slab slab;
    struct peer *table;
    struct peer *idle;          // those without holders, oldest first
    struct peer *_Atomic slots; // all that the slab has ever given, in use or not
    bool is_torn;
};

void peers_init(struct peers *peers, const struct socket_limits *socket_limits,
                struct refiller *refiller);

// The limiter pair of one address, or NULL without memory. Each hold needs its release.
struct limiter_pair *peers_hold(struct peers *peers, const uint8_t address[16]);
void peers_release(struct peers *peers, struct limiter_pair *pair);

size_t peers_count(const struct peers *peers);

// In a child that was forked while another thread held the lock. The table is built again from the
// peers themselves, at its next use.
void peers_torn(struct peers *peers);

#endif
