// The refiller steps every limiter that has a queue when its tokens are due, and expires credit.
//
// refiller_run is the background thread. refiller_step is all of its work, and waiters call it too,
// so nothing depends on the thread being there or on time.
#ifndef CORE_TOKENS_REFILLER_H
#define CORE_TOKENS_REFILLER_H

#include "core/base/platform.h"
#include "core/tokens/limiter.h"

// How long the thread stays once nobody waits.
#define REFILLER_LINGER_NS (200 * NS_PER_MS)

#define SUMMED_JOBS_MAX 12

struct flow;

// A job's meter that the process adds to, beside its own. A job around its own may end before it.
struct summed_job {
    const struct job_record *record;
    struct meter *meter;
    uint32_t id;
    unsigned pool; // its place in the throttle
};

static inline bool summed_job_runs(const struct summed_job *job)
{
    return LOAD_RELAXED(&job->record->id) == job->id;
}

// Counts the busy limits on sockets and peers, second by second.
struct busy_count {
    uint32_t second;
    uint32_t count;
    uint32_t last_count;
};

// One flow in each direction may take a nap (nap.h).
struct nap_place {
    _Atomic int64_t taken_until_ns;
    _Atomic int64_t barred_until_ns; // because of a rival
};

struct refiller {
    const struct platform *platform;
    struct meter *meter;
    // Optional, and called with the lock held. None may acquire or cancel.
    void (*on_funded)(struct flow *flow);
    // Whether somebody awaits the flow without asking again. Unset, that is taken to be so.
    bool (*is_awaited)(const struct flow *flow);
    void (*before_step)(struct refiller *refiller);
    bool lone_waiters_step; // see refiller_stands_back

    _Atomic uint32_t epoch;     // counts forks; what carries an older one is the parent's
    _Atomic uint32_t changes;   // counts the changes of limits that were noticed
    _Atomic int64_t next_ns;    // when a step is next due, or NEVER_NS
    int64_t now_ns;             // as of the latest step
    struct appointment *agenda; // of limiters
    struct acquirer *funded;    // of funded flows, by expiry
    uint32_t ranks;             // handed out so far
    _Atomic uint32_t active;    // flows that wait or were funded a moment ago
    int waiting[DIRECTIONS];    // flows
    int sleeping;               // of those, the ones that a thread sleeps on
    int64_t thronged_until_ns;
    struct nap_place naps[DIRECTIONS];
    _Atomic int64_t nap_stepped_ns; // when a flow last did a step before its nap
    struct busy_count busy_count;

    _Atomic uint32_t alarm;  // the thread sleeps on this
    int64_t asleep_until_ns; // 0 unless it does
    int64_t look_in_ns;      // for how long, while it stands back
    bool running;            // set by whoever starts the thread, cleared by it as it leaves
    bool stopping;

    unsigned summed_count;
    struct summed_job summed[SUMMED_JOBS_MAX];
};

void refiller_init(struct refiller *refiller, const struct platform *platform, struct meter *meter);

// The thread's body, called without the lock. It returns when idle, or after refiller_stop.
void refiller_run(struct refiller *refiller);

// A lone flow's waiter can do its own steps on time, which takes one wake-up for each slice where
// the thread takes two. The thread then only looks in now and then.
static inline bool refiller_stands_back(const struct refiller *refiller)
{
    return refiller->lone_waiters_step && LOAD_RELAXED(&refiller->active) <= 1;
}

// Adds to the time that the process and its jobs have waited.
void refiller_count_wait(struct refiller *refiller, enum direction direction, uint64_t waited_ns);

// The rest is locked.

// Each turn of a blocking call wakes a thread, and so does each look at the limit. With too many of
// those, threads wait for a core and the lock instead of in the queue, and whoever runs gets the
// rest's bytes. So while there is a throng of them, turns are larger and looks are rarer.
static inline bool refiller_is_thronged(const struct refiller *refiller)
{
    return refiller->now_ns < refiller->thronged_until_ns;
}

// Does all that is due. Returns when more will be, or NEVER_NS.
int64_t refiller_step(struct refiller *refiller, int64_t now_ns);

// Sets when a limiter is next stepped. NEVER_NS takes it off the agenda.
void refiller_plan(struct refiller *refiller, struct limiter *limiter, int64_t when_ns);

// Also for a flow that waits no longer because it was moved to other limits.
static inline void refiller_tell_funded(const struct refiller *refiller, struct flow *flow)
{
    if (refiller->on_funded)
        refiller->on_funded(flow);
}

static inline int refiller_waiting(const struct refiller *refiller)
{
    return refiller->waiting[UP] + refiller->waiting[DOWN];
}

// Asks the thread to leave. The queues stay as they are.
void refiller_stop(struct refiller *refiller);

// In a forked child: there is no thread, and nobody waits. It follows no pointer, so it is safe
// even if another thread was in the middle of a step.
void refiller_forked(struct refiller *refiller);

#endif
