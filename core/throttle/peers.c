#include "core/throttle/peers.h"

#include "core/base/hash.h"
#include "core/tokens/refiller.h"

// It has no padding, and is the key of the table.
struct peer_key {
    struct socket_limits *limits;
    uintptr_t limit;
    uint8_t address[16];
};

struct peer {
    struct limiter_pair pair;
    struct peer_key key;
    struct peer_name name;
    uint32_t holders;
    uint32_t tears; // it is in the table while this is the table's count
    UT_hash_handle hh;
};

void peers_init(struct peers *peers)
{
    *peers = (struct peers){.per_conn_slab = SLAB_OF(struct limiter_pair),
                            .peer_slab = SLAB_OF(struct peer)};
}

// A second pair for one address does no harm: both draw on its entry in the peer table.
void peers_torn(struct peers *peers)
{
    uint32_t tears = peers->tears;
    peers_init(peers);
    peers->tears = tears + 1;
}

bool socket_limits_find_table(struct socket_limits *limits)
{
    const struct job_board *board = limits->home.share.board;
    if (!limits->peer_table)
        limits->peer_table = board && atomic_load(&board->has_peers)
                                 ? limits->home.pool_peers
                                 : arena_map_shared(sizeof *limits->peer_table);
    return limits->peer_table != NULL;
}

static struct limiter_pair *start_pair(struct limiter_pair *pair, struct socket_limits *limits,
                                       enum socket_limit limit)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct limiter *limiter = &pair->limiter[direction];
        STORE_RELAXED(&pair->spent_until_ns[direction], LONG_AGO_NS);
        limiter_init(limiter, &limits->home.record->socket_limits[limit][direction],
                     limits->main->refiller);
        STORE_RELAXED(&limiter->supply.spent_until_ns, &pair->spent_until_ns[direction]);
        limiter->tally = &limits->main[direction];
    }
    return pair;
}

struct limiter_pair *socket_limits_spare(struct socket_limits *limits, enum socket_limit limit)
{
    struct limiter_pair *spare = &limits->spares[limit];
    return spare->limiter[UP].source ? spare : start_pair(spare, limits, limit);
}

static _Atomic int64_t *find_timestamp(struct peer *peer, enum direction direction,
                                       struct pace pace, int64_t now_ns)
{
    struct peer_entry *entry =
        peer_table_claim(peer->key.limits->peer_table, &peer->name, pace.depth_ns, now_ns);
    return &entry->spent_until_ns[peer->key.limit - PER_HOST][direction];
}

static _Atomic int64_t *find_up(struct supply *supply, struct pace pace, int64_t now_ns)
{
    return find_timestamp(CONTAINER_OF(supply, struct peer, pair.limiter[UP].supply), UP, pace,
                          now_ns);
}

static _Atomic int64_t *find_down(struct supply *supply, struct pace pace, int64_t now_ns)
{
    return find_timestamp(CONTAINER_OF(supply, struct peer, pair.limiter[DOWN].supply), DOWN, pace,
                          now_ns);
}

static struct peer_name name_of(const struct socket_limits *limits, const uint8_t address[16])
{
    return peer_name_of(LOAD_RELAXED(&limits->home.record->id), address);
}

static int64_t now_ns(const struct socket_limits *limits)
{
    return limits->main->refiller->platform->now_ns();
}

static struct peer *insert(struct peers *peers, const struct peer_key *key)
{
    struct peer *peer = slab_alloc(&peers->peer_slab);
    if (!peer)
        return NULL;
    peer->key = *key;
    HASH_ADD(hh, peers->table, key, sizeof peer->key, peer);
    if (peer->hh.tbl)
        return peer;
    slab_free(&peers->peer_slab, peer);
    return NULL;
}

static struct peer *add_peer(struct peers *peers, const struct peer_key *key)
{
    // A table gives its memory back with its last entry, which a server with one client at a time
    // would pay for on every connection. So the first entry is nobody's, and stays.
    bool is_ready = socket_limits_find_table(key->limits) &&
                    (peers->table || insert(peers, &(struct peer_key){0}));
    struct peer *peer = is_ready ? insert(peers, key) : NULL;
    if (!peer)
        return NULL;
    peer->name = name_of(key->limits, key->address);
    peer->holders = 0;
    peer->tears = peers->tears;
    start_pair(&peer->pair, key->limits, (enum socket_limit)key->limit);
    peer->pair.limiter[UP].supply.find = find_up;
    peer->pair.limiter[DOWN].supply.find = find_down;
    peer_table_claim(key->limits->peer_table, &peer->name, 0, now_ns(key->limits));
    return peer;
}

static struct limiter_pair *hold_peer(struct peers *peers, struct socket_limits *limits,
                                      enum socket_limit limit, const uint8_t address[16])
{
    struct peer_key key;
    struct peer *peer;
    memset(&key, 0, sizeof key); // the hash reads it byte by byte
    key.limits = limits;
    key.limit = limit;
    memcpy(key.address, address, sizeof key.address);
    HASH_FIND(hh, peers->table, &key, sizeof key, peer);
    if (!peer && !(peer = add_peer(peers, &key)))
        return socket_limits_spare(limits, limit);
    peer->holders++;
    return &peer->pair;
}

struct limiter_pair *peers_hold(struct peers *peers, struct socket_limits *limits,
                                enum socket_limit limit, const uint8_t *address)
{
    if (limit != PER_CONN)
        return hold_peer(peers, limits, limit, address);
    struct limiter_pair *pair = slab_alloc(&peers->per_conn_slab);
    return pair ? start_pair(pair, limits, limit) : socket_limits_spare(limits, limit);
}

static void end_pair(struct limiter_pair *pair)
{
    for (int direction = UP; direction < DIRECTIONS; direction++)
        limiter_destroy(&pair->limiter[direction]);
}

void peers_release(struct peers *peers, struct socket_limits *limits, enum socket_limit limit,
                   struct limiter_pair *pair)
{
    if (!pair || pair == &limits->spares[limit])
        return;
    if (limit == PER_CONN) {
        end_pair(pair);
        slab_free(&peers->per_conn_slab, pair);
        return;
    }
    struct peer *peer = CONTAINER_OF(pair, struct peer, pair);
    if (--peer->holders > 0)
        return;
    if (peer->tears == peers->tears)
        HASH_DEL(peers->table, peer);
    end_pair(pair);
    slab_free(&peers->peer_slab, peer);
}

void peers_count_bytes(const struct limiter_pair *pair, enum direction direction, uint64_t bytes)
{
    if (!pair->limiter[direction].supply.find)
        return;
    const struct peer *peer = CONTAINER_OF(pair, struct peer, pair);
    struct peer_entry *entry = peer_table_find(peer->key.limits->peer_table, &peer->name);
    if (entry)
        ADD_RELAXED(&entry->bytes[direction], bytes);
}

bool peers_wrote_first(struct socket_limits *limits, const struct endpoint *peer,
                       enum direction direction)
{
    struct peer_name name = name_of(limits, peer->address);
    bool wrote_first =
        !socket_limits_find_table(limits) ||
        peer_table_wrote_first(limits->peer_table, &name, peer->port, direction, now_ns(limits));
    peers_remember(limits, peer, wrote_first);
    return wrote_first;
}

void peers_remember(struct socket_limits *limits, const struct endpoint *peer, bool wrote_first)
{
    struct peer_name name = name_of(limits, peer->address);
    if (limits->peer_table)
        peer_table_remember(limits->peer_table, &name, peer->port, wrote_first, now_ns(limits));
}

size_t peers_count(const struct peers *peers)
{
    return peers->table ? HASH_COUNT(peers->table) - 1 : 0;
}
