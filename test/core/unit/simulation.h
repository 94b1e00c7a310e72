// Processes, limits and senders on a fake clock. A sender uses a flow the way a hook does.
#ifndef TEST_UNIT_SIMULATION_H
#define TEST_UNIT_SIMULATION_H

#include "core/tokens/flow.h"
#include "core/tokens/refiller.h"
#include "test/support/check.h"

#define PROCESSES_MAX 128
#define LIMITS_MAX 8
#define SENDERS_MAX 256
#define START_NS (1000 * NS_PER_S)

// A source, and a record of what passed under it.
struct limit {
    struct rate_source source;
    uint64_t sent;
    int64_t last_ns;
    double excess;      // bytes beyond the rate, in the worst interval that ends now
    double peak_excess; // the same, in the worst interval of all
};

struct process {
    struct refiller refiller;
    struct meter meter;
    struct limiter limiters[LIMITS_MAX];
    bool stopped;
};

enum habit {
    STREAM,    // blocks, and takes what it gets
    DATAGRAMS, // blocks until a whole call is paid for
    POLLING,   // waits for readiness, then must make progress
};

struct sender {
    struct flow flow;
    struct chain chain;
    struct process *process;
    enum habit habit;
    uint64_t call_bytes;
    int64_t pause_ns;      // between calls
    unsigned short_in_100; // calls that the kernel cuts short
    unsigned quit_in_100;  // waits that are abandoned
    int64_t next_ns;
    uint64_t sent;
    int fundings;
};

static struct world {
    int64_t now_ns;
    int64_t lateness_ns; // timers and wake-ups are late by up to this
    struct prng prng;
    int clock_reads, wakes, steps;
    int limit_count, process_count, sender_count;
    struct limit limits[LIMITS_MAX];
    struct process processes[PROCESSES_MAX];
    struct sender senders[SENDERS_MAX];
} world;

static inline int64_t fake_now_ns(void)
{
    world.clock_reads++;
    return world.now_ns;
}

static inline void fake_wake(_Atomic uint32_t *word)
{
    (void)word;
    world.wakes++;
}

static const struct platform fake_platform = {.now_ns = fake_now_ns, .wake = fake_wake};

static inline int64_t somewhat_late(int64_t time_ns)
{
    return time_ns + (int64_t)prng_below(&world.prng, world.lateness_ns + 1);
}

static inline bool by_chance(unsigned in_100)
{
    return prng_below(&world.prng, 100) < in_100;
}

static inline void on_funded(struct flow *flow)
{
    struct sender *sender = CONTAINER_OF(flow, struct sender, flow);
    sender->fundings++;
    if (sender->call_bytes > 0 && sender->next_ns == NEVER_NS)
        sender->next_ns = somewhat_late(world.now_ns);
}

static inline void begin_world(uint64_t seed)
{
    memset(&world, 0, sizeof world);
    world.now_ns = START_NS;
    world.prng = prng_seeded(seed);
}

// A burst of 0 is the default one.
static inline struct limit *add_limit(uint64_t rate, uint64_t burst_bytes)
{
    struct limit *limit = &world.limits[world.limit_count++];
    rate_source_init(&limit->source, rate, (struct burst){.bytes = burst_bytes});
    return limit;
}

static inline void set_rate(struct limit *limit, uint64_t rate)
{
    rate_source_set_rate(&limit->source, rate, world.now_ns);
}

// It shares every limit that was added before it.
static inline struct process *add_process(void)
{
    struct process *process = &world.processes[world.process_count++];
    refiller_init(&process->refiller, &fake_platform, &process->meter);
    process->refiller.on_funded = on_funded;
    for (int i = 0; i < world.limit_count; i++)
        limiter_init(&process->limiters[i], &world.limits[i].source, &process->refiller);
    return process;
}

// It belongs to the latest process and draws from the first limit. With calls of 0 bytes it does
// nothing by itself.
static inline struct sender *add_sender(enum habit habit, uint64_t call_bytes)
{
    struct sender *sender = &world.senders[world.sender_count++];
    sender->process = &world.processes[world.process_count - 1];
    sender->chain = (struct chain){1, {&sender->process->limiters[0]}};
    sender->habit = habit;
    sender->call_bytes = call_bytes;
    sender->pause_ns = 2000;
    sender->next_ns = call_bytes ? world.now_ns : NEVER_NS;
    flow_init(&sender->flow, &sender->chain, UP);
    return sender;
}

static inline void narrow(struct sender *sender, const struct limit *limit)
{
    for (unsigned i = sender->chain.length++; i > 0; i--)
        sender->chain.limiters[i] = sender->chain.limiters[i - 1];
    sender->chain.limiters[0] = &sender->process->limiters[limit - world.limits];
}

static inline void record(struct sender *sender, uint64_t bytes)
{
    sender->sent += bytes;
    for (unsigned i = 0; i < sender->chain.length; i++) {
        struct limit *limit = CONTAINER_OF(sender->chain.limiters[i]->source, struct limit, source);
        double due = (double)limit->source.rate * (double)(world.now_ns - limit->last_ns) / 1e9;
        limit->excess = (limit->excess > due ? limit->excess - due : 0) + (double)bytes;
        if (limit->excess > limit->peak_excess)
            limit->peak_excess = limit->excess;
        limit->last_ns = world.now_ns;
        limit->sent += bytes;
    }
}

static inline void finish_call(struct permit *permit, uint64_t used)
{
    permit_claim_moved(permit, used);
    permit_release(permit);
}

// False if it has to wait.
static inline bool try_call(struct sender *sender)
{
    struct flow *flow = &sender->flow;
    bool whole = sender->habit == DATAGRAMS;
    if (sender->habit == POLLING && !flow_is_ready(flow) && !flow_acquire_readiness(flow))
        return false;
    struct permit permit = flow_take(flow, sender->call_bytes, whole);
    uint64_t promised = flow_redeem(flow);
    if (permit.bytes == 0 && sender->habit == POLLING && promised)
        permit = flow_borrow(
            flow, min_u64(sender->call_bytes, min_u64(chain_slice(&sender->chain), SMALL_BYTES)));
    else if (permit.bytes == 0)
        permit = flow_acquire(flow, sender->call_bytes, whole);
    uint64_t used = permit.bytes;
    if (used == 0)
        return false;
    if (by_chance(sender->short_in_100))
        used = whole ? 0 : prng_below(&world.prng, used);
    finish_call(&permit, used);
    record(sender, used);
    return true;
}

static inline void step_sender(struct sender *sender)
{
    sender->next_ns = NEVER_NS;
    if (try_call(sender)) {
        sender->next_ns = world.now_ns + sender->pause_ns;
        return;
    }
    CHECK(flow_is_waiting(&sender->flow));
    if (by_chance(sender->quit_in_100)) {
        flow_cancel(&sender->flow);
        sender->next_ns = world.now_ns + sender->pause_ns;
    }
}

static inline void run_for(int64_t duration_ns)
{
    const int64_t end_ns = world.now_ns + duration_ns;
    for (;;) {
        struct refiller *refiller = NULL;
        struct sender *sender = NULL;
        int64_t next_ns = end_ns + 1;
        for (struct process *at = world.processes; at < world.processes + world.process_count;
             at++) {
            int64_t step_ns = at->refiller.next_ns;
            if (!at->stopped && step_ns != NEVER_NS && (step_ns = somewhat_late(step_ns)) < next_ns)
                refiller = &at->refiller, next_ns = step_ns;
        }
        for (struct sender *at = world.senders; at < world.senders + world.sender_count; at++) {
            if (at->next_ns < next_ns && !at->process->stopped)
                sender = at, next_ns = at->next_ns;
        }
        world.now_ns = max_i64(world.now_ns, min_i64(next_ns, end_ns));
        if (sender) {
            step_sender(sender);
        } else if (refiller) {
            world.steps++;
            refiller_step(refiller, world.now_ns);
        } else {
            return;
        }
    }
}

// Forgets what has passed so far, such as the first burst.
static inline void reset_counts(void)
{
    for (int i = 0; i < world.sender_count; i++)
        world.senders[i].sent = 0;
    for (int i = 0; i < world.limit_count; i++)
        world.limits[i].sent = 0;
    world.steps = 0;
}

#endif
