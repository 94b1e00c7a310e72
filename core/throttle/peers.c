#include "core/throttle/peers.h"

#include "core/base/hash.h"
#include "core/tokens/refiller.h"

#include <utlist.h>

struct peer {
    struct limiter_pair pair;
    uint8_t address[16];
    uint32_t holders;
    _Atomic bool is_whole; // set up, and not yet taken apart
    bool is_listed;
    struct peer *next_slot;
    int64_t idle_since_ns;
    struct peer *prev, *next;
    UT_hash_handle hh;
};

void limiter_pair_init(struct limiter_pair *pair, const uint64_t rate[DIRECTIONS],
                       struct burst burst, struct refiller *refiller)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        rate_source_init(&pair->source[direction], rate[direction], burst);
        limiter_init(&pair->limiter[direction], &pair->source[direction], refiller);
    }
}

void limiter_pair_destroy(struct limiter_pair *pair)
{
    for (int direction = UP; direction < DIRECTIONS; direction++)
        limiter_destroy(&pair->limiter[direction]);
}

static bool limiter_pair_is_full(const struct limiter_pair *pair, int64_t now_ns)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        const struct rate_source *source = &pair->source[direction];
        struct pace pace = rate_source_pace(source);
        if (pace.rate != RATE_UNLIMITED &&
            rate_source_slack_ns(source, pace, now_ns) < pace.depth_ns)
            return false;
    }
    return true;
}

void peers_init(struct peers *peers, const struct socket_limits *socket_limits,
                struct refiller *refiller)
{
    *peers = (struct peers){
        .socket_limits = socket_limits, .refiller = refiller, .slab = SLAB_OF(struct peer)};
}

void peers_torn(struct peers *peers)
{
    peers->is_torn = true;
}

static void start_idling(struct peers *peers, struct peer *peer, int64_t now_ns)
{
    peer->idle_since_ns = now_ns;
    DL_APPEND(peers->idle, peer);
}

static void evict_idle(struct peers *peers, int64_t now_ns)
{
    while (peers->table && peers->idle && now_ns - peers->idle->idle_since_ns >= PEER_LINGER_NS) {
        struct peer *peer = peers->idle;
        DL_DELETE(peers->idle, peer);
        if (!limiter_pair_is_full(&peer->pair, now_ns)) {
            start_idling(peers, peer, now_ns);
            continue;
        }
        atomic_exchange(&peer->is_whole, false);
        HASH_DEL(peers->table, peer);
        limiter_pair_destroy(&peer->pair);
        slab_free(&peers->slab, peer);
    }
}

static bool enter(struct peers *peers, struct peer *peer)
{
    HASH_ADD(hh, peers->table, address, sizeof peer->address, peer);
    return peer->hh.tbl != NULL;
}

// The thread that is gone may have left a holder too many, but never one too few.
static void mend(struct peers *peers)
{
    peers->is_torn = false;
    peers->slab = (struct slab)SLAB_OF(struct peer);
    peers->table = peers->idle = NULL;
    for (struct peer *peer = peers->slots; peer; peer = peer->next_slot) {
        if (!peer->is_whole)
            continue;
        if (!enter(peers, peer))
            peer->holders++; // what is not in the table must never be evicted from it
        else if (peer->holders == 0)
            start_idling(peers, peer, peers->refiller->platform->now_ns());
    }
}

static struct peer *add_peer(struct peers *peers, const uint8_t address[16])
{
    struct peer *peer = slab_alloc(&peers->slab);
    if (!peer)
        return NULL;
    memcpy(peer->address, address, sizeof peer->address);
    if (!enter(peers, peer)) {
        slab_free(&peers->slab, peer);
        return NULL;
    }
    limiter_pair_init(&peer->pair, peers->socket_limits->per_host, peers->socket_limits->burst,
                      peers->refiller);
    peer->holders = 0;
    if (!peer->is_listed) {
        peer->is_listed = true;
        peer->next_slot = peers->slots;
        peers->slots = peer;
    }
    peer->is_whole = true;
    return peer;
}

struct limiter_pair *peers_hold(struct peers *peers, const uint8_t address[16])
{
    if (peers->is_torn)
        mend(peers);
    struct peer *peer;
    HASH_FIND(hh, peers->table, address, sizeof peer->address, peer);
    if (peer && peer->holders == 0)
        DL_DELETE(peers->idle, peer);
    if (!peer)
        peer = add_peer(peers, address);
    if (!peer)
        return NULL;
    peer->holders++;
    evict_idle(peers, peers->refiller->platform->now_ns());
    return &peer->pair;
}

void peers_release(struct peers *peers, struct limiter_pair *pair)
{
    struct peer *peer = CONTAINER_OF(pair, struct peer, pair);
    if (peers->is_torn)
        mend(peers);
    if (--peer->holders > 0)
        return;
    int64_t now_ns = peers->refiller->platform->now_ns();
    start_idling(peers, peer, now_ns);
    evict_idle(peers, now_ns);
}

size_t peers_count(const struct peers *peers)
{
    return HASH_COUNT(peers->table);
}
