// All the limits of one process: what the shim and the relay both ask.
#ifndef CORE_THROTTLE_THROTTLE_H
#define CORE_THROTTLE_THROTTLE_H

#include "core/throttle/peers.h"
#include "core/throttle/pool_state.h"
#include "core/throttle/route.h"
#include "core/throttle/rule_book.h"
#include "core/tokens/refiller.h"

// A process's limiters for two sources, such as a rule's, set up when they are first needed.
struct lazy_limiters {
    struct limiter limiter[DIRECTIONS];
    _Atomic bool ready;
};

// One pool, as this process holds it.
struct pool_view {
    struct pool_state *pool_state;
    const struct policy *policy;
    bool shared;
    struct limiter main[DIRECTIONS];
    struct limiter after_quota[DIRECTIONS];
    struct lazy_limiters *_Atomic rules;
    // By enum job_time, with one for each rule at the end. The first is for the job's own rate.
    struct lazy_limiters *_Atomic of_job;
    struct job_home job;
};

static inline struct rule_book pool_view_book(const struct pool_view *view)
{
    return (struct rule_book){view->policy, view->pool_state};
}

// How many numbers its rules may ever have.
static inline size_t pool_view_rule_room(const struct pool_view *view)
{
    return view->policy->rules.count + LIVE_RULES_MAX;
}

// It is large, and only the part in use is touched: keep it in static memory.
struct throttle {
    struct refiller refiller; // its `meter` may be pointed into a shared pool
    struct meter own_meter;
    _Atomic uint64_t exempt_bytes[DIRECTIONS];
    const struct settings *settings;
    bool counted;             // STATS, `auto` or a shared pool reads the byte counts
    bool has_schedule;        // in any pool
    _Atomic int64_t ticked_s; // the second in which timetables were last looked at
    struct slab routes;
    struct peers peers;
    struct route common;
    struct quotas quotas;
    _Atomic unsigned pools_with_quota; // a bit for each that has or had one
    void (*on_quota_added)(void);      // optional, and called with or without the lock
    // Optional. Whether the interface of this name carries the way to the internet.
    bool (*is_metered)(const char *device, int64_t now_ns);
    void (*before_waiting)(void *context); // optional, and locked; it gets `quotas.context`
    unsigned pool_count;
    struct pool_view pools[POOLS_MAX]; // innermost first

    struct job_record own_job;
    struct socket_limits socket_limits[POOLS_MAX];
    struct route spare_route; // for sockets that find no memory for their own
    struct pool_state own_pool_state;
};

// Then add the pools, innermost first, before the first route is opened. All arguments must
// outlive the throttle.
void throttle_init(struct throttle *throttle, const struct settings *settings,
                   const struct platform *platform);
bool throttle_add_private_pool(struct throttle *throttle); // from the settings
bool throttle_add_shared_pool(struct throttle *throttle, struct pool_state *pool_state,
                              const struct policy *policy);

// Gives the pool that was added last its job. Until then, processes there take turns.
bool throttle_set_job(struct throttle *throttle, const struct job_home *job);

// After throttle_set_job: past that pool's quota, the job goes on at a rate of its own, and not at
// the pool's. Without any, it stops.
bool throttle_set_quota_rate(struct throttle *throttle, const uint64_t rate[DIRECTIONS]);

// All that decides which limiters a socket needs, and that can change while it is open: SHAPE_BITS
// for the socket limits in each pool, and then a bit for each pool from each of these, and
// last a count of the changes to rules. Needs no lock.
#define SHAPE_OWN_RATE 32
#define SHAPE_UNCOUNTED(direction) (40 + 8 * (direction))
#define SHAPE_RULES 53
uint64_t throttle_shape(const struct throttle *throttle);

// A bit for each pool whose quota does not count this direction now. Needs no lock.
unsigned throttle_uncounted(const struct throttle *throttle, enum direction direction);

// Locked.
void pool_view_share(const struct pool_view *view, struct limiter limiters[DIRECTIONS],
                     unsigned lane);
struct socket_limits *throttle_socket_limits(struct throttle *throttle, unsigned pool);

// Turns timetables over, ends leases and notices new quotas. Call it before asking a flow for
// tokens. Needs no lock.
void throttle_tick(struct throttle *throttle);

// In a forked child: it keeps the limits, but none of the parent's tokens, queues or counts.
// `torn` says that another thread held the lock, so that no list or table can be trusted.
void throttle_forked(struct throttle *throttle, bool torn);

// At exit: hands unused tokens back to the shared sources. Needs no lock.
void throttle_flush(struct throttle *throttle);

#endif
