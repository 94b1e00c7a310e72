#include "cli/relay/job/path.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "cli/clock.h"

struct line_store paths_store;
static const struct throttle *limits;

void paths_open(const struct throttle *throttle)
{
    limits = throttle;
}

static const struct network_state *state_of(unsigned pool)
{
    return &limits->pools[pool].annex->network;
}

bool paths_are_slow(void)
{
    for (unsigned i = 0; i < limits->pool_count; i++) {
        if (annex_has_network(limits->pools[i].annex))
            return true;
    }
    return false;
}

struct path path_to(const struct endpoint *peer)
{
    struct path path = {0};
    int rules[POOLS_MAX];
    route_look_up(limits, peer, rules);
    for (unsigned i = 0; i < limits->pool_count; i++) {
        if (rules[i] != POLICY_EXEMPT)
            path.pools |= 1U << i;
    }
    return path;
}

struct conditions path_conditions(struct path path)
{
    struct conditions conditions = {0};
    for (unsigned i = 0; path.pools >> i != 0; i++) {
        if (path.pools >> i & 1) {
            struct network network = network_state_read(state_of(i));
            conditions_add(&conditions, &network.conditions);
        }
    }
    return conditions;
}

bool path_has_link(struct path path)
{
    for (unsigned i = 0; path.pools >> i != 0; i++) {
        if (path.pools >> i & 1 && network_state_read(state_of(i)).preset != 0)
            return true;
    }
    return false;
}

// The innermost that is given.
static uint64_t seed(void)
{
    for (unsigned i = 0; i < limits->pool_count; i++) {
        struct network network = network_state_read(state_of(i));
        if (network.has_seed)
            return network.seed;
    }
    return (uint64_t)clock_wall_ns() ^ (uint64_t)getpid() << 40;
}

struct dice paths_next_dice(enum transport transport)
{
    static uint64_t sockets[TRANSPORT_UDP + 1];
    if (sockets[transport] == 0)
        prctl(PR_SET_TIMERSLACK, 1L); // the default would add 0.1 ms to each round trip
    return dice_for(dice_for((struct dice){seed()}, transport), sockets[transport]++);
}
