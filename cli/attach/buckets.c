#include "cli/attach/buckets.h"

#include <string.h>

#include "cli/attach/crowd.h"
#include "core/throttle/route_permit.h"

// A sender that is held waits 200 ms or a round trip, and what it could have sent meanwhile must
// not be lost. A bucket that nobody uses holds less, so that a transfer does not start with a rush.
#define DEPTH_NS (350 * NS_PER_MS)
#define IDLE_DEPTH_NS (100 * NS_PER_MS)
// After a loss it waits longer, and one that is not steered takes seconds to regain its rate.
#define MAKE_UP_DEPTH_NS (700 * NS_PER_MS)
#define RECOVERY_DEPTH_NS (1500 * NS_PER_MS)
// What keeps connections alive is a debt, which must not stall them for long afterwards.
#define DEBT_MAX_BYTES (256 * 1024)
#define LIFELINE_RATE 32768

// One direction of one class.
struct supply_line {
    struct flow flow;
    struct crowd crowd;
    uint64_t passed, dropped; // as far as the pools have been charged
};

struct class
{
    struct route *route;
    int rules[POOLS_MAX];
    struct supply_line line[DIRECTIONS];
};

static struct throttle *throttle;
static struct control *control;
static struct class classes[CLASSES];
static unsigned class_count;
static int64_t tended_ns, epoch_ends_ns;

static uint64_t bytes_in(int64_t duration_ns, uint64_t rate)
{
    return fixed_multiply(rate, (uint64_t)duration_ns).whole;
}

// As it is in the pools now, which a limiter learns only when it is next asked for tokens.
static uint64_t rate_of(const struct chain *chain)
{
    uint64_t rate = RATE_UNLIMITED;
    for (unsigned i = 0; i < chain->length; i++)
        rate = narrower_rate(rate, rate_source_pace(chain->limiters[i]->source).rate);
    return rate;
}

// A download that was dropped has crossed the link, so a quota counts it.
static void charge(const struct route *route, struct supply_line *line,
                   const struct kernel_bucket *bucket)
{
    enum direction direction = line->flow.direction;
    uint64_t passed = bucket->passed - line->passed;
    uint64_t dropped = bucket->dropped - line->dropped;
    struct permit permit = {0};
    line->passed += passed;
    line->dropped += dropped;
    if (passed + dropped == 0)
        return;
    route_count(route, direction, &(struct peer_mark){0}, passed);
    route_hold_quota(route, direction, 0, false, &permit);
    permit.claimed = passed + (direction == DOWN ? dropped : 0);
    permit_release(&permit);
}

// What may still pass before a quota changes the rules. 0 once one stops everything.
static uint64_t quota_room(const struct route *route, enum direction direction)
{
    struct permit probe = {0};
    uint64_t room =
        route_hold_quota(route, direction, 1, false, &probe) == QUOTA_SPENT ? 0 : INT64_MAX;
    unsigned pools = probe.quota.pools;
    permit_release(&probe);
    for (unsigned i = 0; pools >> i != 0; i++) {
        uint64_t left = pools >> i & 1 ? quota_left(throttle->quotas.of_pool[i]) : 0;
        room = left > 0 ? min_u64(room, left) : room;
    }
    return room;
}

static uint64_t buy(struct flow *flow, uint64_t wanted)
{
    uint64_t bought = 0;
    while (bought < wanted) {
        struct permit permit = flow_acquire(flow, wanted - bought, false);
        uint64_t tokens = permit_claim_all(&permit);
        permit_release(&permit);
        if (tokens == 0)
            break;
        bought += tokens;
    }
    return bought;
}

static enum bucket_mode mode_for(uint64_t rate, uint64_t room)
{
    if (room == 0)
        return BUCKET_SPENT;
    if (rate == RATE_UNLIMITED)
        return BUCKET_OPEN;
    return rate == RATE_PAUSED ? BUCKET_PAUSED : BUCKET_METERED;
}

static int64_t depth_for(const struct crowd *crowd)
{
    if (!crowd->is_busy)
        return IDLE_DEPTH_NS;
    if (crowd->epochs_to_recover > 0)
        return RECOVERY_DEPTH_NS;
    return crowd->epochs_to_make_up > 0 ? MAKE_UP_DEPTH_NS : DEPTH_NS;
}

// Sets all but the tokens, and returns how many it has room for.
static uint64_t prepare(struct kernel_bucket *bucket, struct crowd *crowd, uint64_t rate,
                        uint64_t room, int64_t elapsed_ns)
{
    enum bucket_mode mode = mode_for(rate, room);
    bool was_metered = bucket->mode == BUCKET_METERED;
    bucket->rate = mode == BUCKET_METERED ? rate : 0;
    bucket->depth = (int64_t)max_u64(bytes_in(DEPTH_NS, bucket->rate), 1);
    if (mode != BUCKET_METERED || !was_metered)
        bucket->granted = bucket->passed + bucket->released;
    bucket->quota_end = bucket->passed + room;
    bucket->mode = mode;
    if (mode != BUCKET_METERED)
        return 0;
    int64_t balance = balance_of(bucket);
    crowd_update(crowd, bucket, balance, elapsed_ns);
    int64_t most = (int64_t)bytes_in(depth_for(crowd), rate) + 1;
    int64_t kept = min_i64(most, max_i64(balance, -2 * bucket->depth - DEBT_MAX_BYTES));
    bucket->granted += (uint64_t)(kept - balance);
    return (uint64_t)(most - kept);
}

static void tend_class(struct class *class, struct kernel_bucket buckets[DIRECTIONS],
                       int64_t elapsed_ns)
{
    if (route_is_stale(class->route))
        class->route = route_renew(class->route, &class->line[UP].flow, &class->line[DOWN].flow);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct supply_line *line = &class->line[direction];
        struct kernel_bucket *bucket = &buckets[direction];
        charge(class->route, line, bucket);
        uint64_t room = quota_room(class->route, direction);
        uint64_t rate = rate_of(&class->route->chain[direction]);
        uint64_t wanted = prepare(bucket, &line->crowd, rate, room, elapsed_ns);
        bucket->granted += buy(&line->flow, wanted);
        if (bucket->mode != BUCKET_METERED && flow_is_waiting(&line->flow))
            flow_cancel(&line->flow);
    }
}

// Traffic between two of the target's sockets never leaves the machine. It is held to the rates
// once, apart from the rest, and counted nowhere.
static void tend_inner_class(int64_t elapsed_ns)
{
    const struct chain *chains = classes[CLASS_MAIN].route->chain;
    struct kernel_bucket *bucket = &control->buckets[CLASS_INNER][UP];
    uint64_t rate = narrower_rate(rate_of(&chains[UP]), rate_of(&chains[DOWN]));
    uint64_t wanted =
        prepare(bucket, &classes[CLASS_INNER].line[UP].crowd, rate, INT64_MAX, elapsed_ns);
    control->buckets[CLASS_INNER][DOWN].quota_end =
        control->buckets[CLASS_INNER][DOWN].passed + INT64_MAX;
    bucket->granted += min_u64(wanted, bytes_in(elapsed_ns, bucket->rate));
}

static void open_class(unsigned index, const struct endpoint *peer)
{
    struct class *class = &classes[index];
    class->route = route_open(throttle);
    route_look_up(throttle, peer, class->rules);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct flow *flow = &class->line[direction].flow;
        flow_init(flow, &class->route->chain[direction], direction);
        if (peer != NULL)
            route_aim(class->route, flow, peer, PEER_IS_SERVER);
    }
    tend_class(class, control->buckets[index], 0);
}

void buckets_open(struct throttle *given_throttle, struct control *given_control)
{
    throttle = given_throttle;
    control = given_control;
    class_count = CLASS_FIRST_RULED;
    open_class(CLASS_MAIN, NULL);
    control->has_policy = classes[CLASS_MAIN].route->needs_peer;
    tended_ns = throttle->refiller.platform->now_ns();
    buckets_tend(tended_ns);
}

unsigned buckets_class_of(const struct endpoint *peer)
{
    int rules[POOLS_MAX];
    route_look_up(throttle, peer, rules);
    for (unsigned i = 0; i < class_count; i++)
        if (i != CLASS_INNER && memcmp(rules, classes[i].rules, sizeof rules) == 0)
            return i;
    if (class_count == CLASSES)
        return CLASS_MAIN;
    open_class(class_count, peer);
    return class_count++;
}

void buckets_count_peer(const struct peer_key *key, const struct peer_bytes *moved)
{
    const struct route *route = key->port < class_count ? classes[key->port].route : NULL;
    for (int direction = UP; direction < DIRECTIONS && route != NULL; direction++) {
        struct peer_mark mark;
        route_mark_peer(route, direction, key->address, &mark);
        route_count_for_peer(route, direction, &mark, moved->bytes[direction]);
    }
}

static void end_epoch(void)
{
    for (unsigned i = 0; i < class_count; i++)
        for (int direction = UP; direction < DIRECTIONS; direction++)
            crowd_end_epoch(&classes[i].line[direction].crowd, &control->buckets[i][direction]);
    control->epoch++;
}

void buckets_tend(int64_t now_ns)
{
    int64_t elapsed_ns = now_ns - tended_ns;
    tended_ns = now_ns;
    control->alive_ns = (uint64_t)now_ns;
    if ((int64_t)(control->reserve - control->reserve_used) < LIFELINE_RATE)
        control->reserve += bytes_in(min_i64(elapsed_ns, NS_PER_S), LIFELINE_RATE);
    if (now_ns >= epoch_ends_ns) {
        epoch_ends_ns = now_ns + EPOCH_NS;
        end_epoch();
    }
    throttle_tick(throttle);
    refiller_step(&throttle->refiller, now_ns);
    for (unsigned i = 0; i < class_count; i++)
        if (i != CLASS_INNER)
            tend_class(&classes[i], control->buckets[i], elapsed_ns);
    tend_inner_class(elapsed_ns);
}

void buckets_close(void)
{
    for (unsigned i = 0; i < class_count; i++) {
        for (int direction = UP; direction < DIRECTIONS && i != CLASS_INNER; direction++) {
            charge(classes[i].route, &classes[i].line[direction], &control->buckets[i][direction]);
            flow_cancel(&classes[i].line[direction].flow);
        }
    }
    throttle_flush(throttle);
}
