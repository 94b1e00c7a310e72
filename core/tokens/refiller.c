#include "core/tokens/refiller.h"

#include "core/tokens/flow.h"

// The thread may be this late on purpose: it then serves many limiters in one wake-up, and is not
// woken for a deadline that has barely moved. The burst makes the delay good.
#define TOLERANCE_NS (NS_PER_MS / 2)

// How often the thread looks in on a lone flow. Less often once its waiter is seen to keep up.
#define LOOK_IN_NS (25 * NS_PER_MS)
#define LOOK_IN_SELDOM_NS (100 * NS_PER_MS)
#define LOOK_IN_MAX_NS (500 * NS_PER_MS)

static void forget_work(struct refiller *refiller)
{
    STORE_RELAXED(&refiller->next_ns, NEVER_NS);
    refiller->agenda = NULL;
    refiller->funded = NULL;
    refiller->waiting[UP] = refiller->waiting[DOWN] = 0;
    refiller->sleeping = 0;
    refiller->thronged_until_ns = 0;
    STORE_RELAXED(&refiller->active, 0);
    refiller->asleep_until_ns = 0;
    refiller->look_in_ns = LOOK_IN_NS;
    refiller->running = refiller->stopping = false;
}

void refiller_init(struct refiller *refiller, const struct platform *platform, struct meter *meter)
{
    *refiller = (struct refiller){.platform = platform, .meter = meter};
    forget_work(refiller);
}

void refiller_forked(struct refiller *refiller)
{
    forget_work(refiller);
    ADD_RELAXED(&refiller->epoch, 1);
}

static void ring_alarm(struct refiller *refiller)
{
    refiller->asleep_until_ns = 0;
    ADD_RELAXED(&refiller->alarm, 1);
    refiller->platform->wake(&refiller->alarm);
}

static struct limiter *next_limiter(const struct refiller *refiller)
{
    return CONTAINER_OF(refiller->agenda, struct limiter, step);
}

void refiller_plan(struct refiller *refiller, struct limiter *limiter, int64_t when_ns)
{
    agenda_plan(&refiller->agenda, &limiter->step, when_ns);
    if (when_ns < LOAD_RELAXED(&refiller->next_ns))
        STORE_RELAXED(&refiller->next_ns, when_ns);
}

void refiller_count_wait(struct refiller *refiller, enum direction direction, uint64_t waited_ns)
{
    ADD_RELAXED(&refiller->meter->waited_ns[direction], waited_ns);
    for (unsigned i = 0; i < refiller->summed_count; i++)
        if (summed_job_runs(&refiller->summed[i]))
            ADD_RELAXED(&refiller->summed[i].meter->waited_ns[direction], waited_ns);
}

static void advance_clock(struct refiller *refiller, int64_t now_ns)
{
    if (now_ns <= refiller->now_ns)
        return;
    for (int direction = 0; direction < DIRECTIONS; direction++)
        if (refiller->waiting[direction] > 0)
            refiller_count_wait(refiller, direction, (uint64_t)(now_ns - refiller->now_ns));
    refiller->now_ns = now_ns;
}

// Returns when the next credit expires.
static int64_t expire_credit(struct refiller *refiller)
{
    while (refiller->funded) {
        struct flow *flow = CONTAINER_OF(refiller->funded, struct flow, acquirer);
        if (flow->expires_ns > refiller->now_ns)
            return flow->expires_ns;
        flow_cancel(flow);
    }
    return NEVER_NS;
}

// No turn ends under a pause, so this is where the queue loses those who have gone.
static void drop_abandoned(struct limiter *limiter)
{
    while (limiter->token_pool.queue && LOAD_RELAXED(&limiter->rate) == RATE_PAUSED) {
        struct flow *flow = CONTAINER_OF(limiter->token_pool.queue, struct flow, acquirer);
        if (!flow_is_abandoned(flow))
            return;
        flow_cancel(flow);
    }
}

// When the thread should wake for work that is due at `next_ns`.
static int64_t wake_time_ns(const struct refiller *refiller, int64_t next_ns)
{
    if (!refiller_stands_back(refiller) || next_ns == NEVER_NS)
        return max_i64(next_ns, refiller->now_ns + TOLERANCE_NS);
    return max_i64(next_ns + SLICE_NS, refiller->now_ns + refiller->look_in_ns);
}

// For a thread that wakes at `now_ns`, and last stepped at `stepped_ns`.
static int64_t look_in_ns(const struct refiller *refiller, int64_t stepped_ns, int64_t now_ns)
{
    if (!refiller->agenda || refiller->now_ns - stepped_ns < LOOK_IN_NS / 2 ||
        LOAD_RELAXED(&refiller->next_ns) < now_ns - SLICE_NS / 2)
        return LOOK_IN_NS;
    int64_t half_burst_ns = LOAD_RELAXED(&next_limiter(refiller)->depth_ns) / 2;
    return max_i64(LOOK_IN_SELDOM_NS, min_i64(half_burst_ns, LOOK_IN_MAX_NS));
}

int64_t refiller_step(struct refiller *refiller, int64_t now_ns)
{
    advance_clock(refiller, now_ns);
    if (refiller->before_step)
        refiller->before_step(refiller);
    expire_credit(refiller);
    while (refiller->agenda && refiller->agenda->when_ns <= refiller->now_ns) {
        struct limiter *limiter = next_limiter(refiller);
        drop_abandoned(limiter);
        refiller_plan(refiller, limiter, limiter_step(limiter, refiller->now_ns));
    }
    int64_t next_ns = expire_credit(refiller);
    if (refiller->agenda)
        next_ns = min_i64(next_ns, refiller->agenda->when_ns);
    STORE_RELAXED(&refiller->next_ns, next_ns);
    if (wake_time_ns(refiller, next_ns) < refiller->asleep_until_ns - TOLERANCE_NS)
        ring_alarm(refiller);
    return next_ns;
}

void refiller_stop(struct refiller *refiller)
{
    if (!refiller->running)
        return;
    refiller->stopping = true;
    ring_alarm(refiller);
}

static void sleep_until(struct refiller *refiller, int64_t deadline_ns)
{
    uint32_t alarm = LOAD_RELAXED(&refiller->alarm);
    refiller->asleep_until_ns = deadline_ns;
    refiller->platform->unlock();
    refiller->platform->wait(&refiller->alarm, alarm, deadline_ns);
    refiller->platform->lock();
    refiller->asleep_until_ns = 0;
}

void refiller_run(struct refiller *refiller)
{
    int64_t leave_ns = NEVER_NS;
    refiller->platform->lock();
    for (int64_t stepped_ns = refiller->now_ns; !refiller->stopping;) {
        int64_t now_ns = refiller->platform->now_ns();
        refiller->look_in_ns = look_in_ns(refiller, stepped_ns, now_ns);
        stepped_ns = now_ns;
        int64_t next_ns = refiller_step(refiller, now_ns);
        if (next_ns != NEVER_NS)
            leave_ns = NEVER_NS;
        else if (now_ns >= leave_ns)
            break;
        else
            next_ns = leave_ns = min_i64(leave_ns, now_ns + REFILLER_LINGER_NS);
        sleep_until(refiller, wake_time_ns(refiller, next_ns));
    }
    refiller->running = refiller->stopping = false;
    refiller->platform->unlock();
}
