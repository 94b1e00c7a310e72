#include "core/retry/happy_eyeballs.h"

#define PORT_BITS UINT64_C(0xffff)

static struct race_lane *own_lane(struct happy_eyeballs *eyeballs, const struct endpoint *peer)
{
    return &eyeballs->lanes[address_is_ipv4(peer->address)][peer->port % RACE_LANES];
}

static struct race_lane *rival_lane(struct happy_eyeballs *eyeballs, const struct endpoint *peer)
{
    return &eyeballs->lanes[!address_is_ipv4(peer->address)][peer->port % RACE_LANES];
}

static bool are_rivals(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && address_is_ipv4(a->address) != address_is_ipv4(b->address);
}

bool eyeballs_has_lost(struct happy_eyeballs *eyeballs, const struct endpoint *peer,
                       int64_t started_ns, int64_t now_ns)
{
    uint64_t win = LOAD_RELAXED(&rival_lane(eyeballs, peer)->win);
    return (win & PORT_BITS) == peer->port && (int64_t)(win | PORT_BITS) >= started_ns &&
           now_ns - started_ns <= EYEBALLS_RACE_NS;
}

void eyeballs_note_abandoned(struct happy_eyeballs *eyeballs, struct destination *destination,
                             int64_t started_ns, uint64_t cost)
{
    destination->pardon_cost = cost;
    destination->pardon_until_ns = started_ns + EYEBALLS_RACE_NS;
    own_lane(eyeballs, &destination->peer)->abandoned = destination;
}

void eyeballs_note_win(struct happy_eyeballs *eyeballs, const struct endpoint *peer, int64_t now_ns)
{
    STORE_RELAXED(&own_lane(eyeballs, peer)->win, ((uint64_t)now_ns & ~PORT_BITS) | peer->port);
}

void eyeballs_pardon_loser(struct happy_eyeballs *eyeballs, const struct endpoint *winner,
                           int64_t now_ns)
{
    struct destination *loser = rival_lane(eyeballs, winner)->abandoned;
    if (!loser || !are_rivals(&loser->peer, winner) || loser->pardon_until_ns <= now_ns)
        return;
    loser->pardon_until_ns = 0;
    loser->error = 0;
    budget_refund(&loser->budget, loser->pardon_cost);
}
