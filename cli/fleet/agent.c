#include "cli/fleet/agent.h"

// By then every member has seen a new limit and used up what it had under the old one.
#define TAKES_EFFECT_NS (RATE_RECHECK_NS + 10 * NS_PER_MS)
#define FLOORS_PART 100
#define BEAT_MS 50
#define SHORT_STEP_NS (FLEET_STEP_NS / 4)

static double seconds(int64_t duration_ns)
{
    return (double)duration_ns / (double)NS_PER_S;
}

static void start_window(struct agent *agent, int64_t now_ns)
{
    for (int i = 0; i < DIRECTIONS; i++) {
        struct agent_direction *direction = &agent->directions[i];
        direction->bytes_before = LOAD_RELAXED(&agent->sources[i].bytes);
        direction->waited_before_ns = LOAD_RELAXED(&agent->sources[i].waited_ns);
        direction->allowed_bytes = 0;
    }
    agent->window_start_ns = agent->accounted_ns = now_ns;
    agent->window_end_ns = now_ns + FLEET_STEP_NS;
}

void agent_init(struct agent *agent, struct rate_source sources[DIRECTIONS], struct lease *lease,
                const uint64_t rate[DIRECTIONS], int64_t now_ns)
{
    *agent = (struct agent){.sources = sources,
                            .lease = lease,
                            .revision = REVISION_NONE,
                            .lease_end_ns = now_ns,
                            .step_due_ns = now_ns};
    for (int i = 0; i < DIRECTIONS; i++)
        agent->directions[i].rate = rate[i];
    start_window(agent, now_ns);
}

void agent_inherit(struct agent *agent, const uint64_t share[DIRECTIONS], uint64_t hosts)
{
    int64_t now_ns = agent->window_start_ns;
    int64_t until_ns = LOAD_RELAXED(&agent->lease->until_ns);
    agent->lease_end_ns = max_i64(now_ns, min_i64(until_ns, now_ns + LEASE_NS));
    agent->hosts = hosts;
    for (int i = 0; i < DIRECTIONS; i++) {
        struct agent_direction *direction = &agent->directions[i];
        uint64_t in_force = LOAD_RELAXED(&agent->sources[i].rate);
        direction->granted = direction->share = min_u64(min_u64(share[i], in_force), RATE_MAX);
        direction->demand.rate = direction->share;
    }
}

static void account(struct agent *agent, int64_t now_ns)
{
    for (int i = 0; i < DIRECTIONS; i++) {
        struct agent_direction *direction = &agent->directions[i];
        uint64_t share = direction->share == RATE_UNLIMITED ? RATE_MAX : direction->share;
        direction->allowed_bytes += (double)share * seconds(now_ns - agent->accounted_ns);
    }
    agent->accounted_ns = now_ns;
}

static void close_window(struct agent *agent, int64_t now_ns)
{
    account(agent, now_ns);
    for (int i = 0; i < DIRECTIONS; i++) {
        struct agent_direction *direction = &agent->directions[i];
        const struct rate_source *source = &agent->sources[i];
        uint64_t waited_ns = LOAD_RELAXED(&source->waited_ns) - direction->waited_before_ns;
        struct window window = {
            .seconds = seconds(now_ns - agent->window_start_ns),
            .waited_seconds = (double)waited_ns / (double)NS_PER_S,
            .bytes = (double)(LOAD_RELAXED(&source->bytes) - direction->bytes_before),
            .allowed_bytes = direction->allowed_bytes,
        };
        if (rate_source_pace(source).rate == RATE_PAUSED)
            direction->demand = (struct demand){0};
        else
            demand_observe(&direction->demand, &window);
    }
    start_window(agent, now_ns);
}

struct claim agent_claim(struct agent *agent, int64_t now_ns)
{
    // The lease may have run out while the agent was held up.
    if (agent->directions[UP].granted != 0 || agent->directions[DOWN].granted != 0)
        agent_tick(agent, now_ns);
    if (now_ns >= agent->window_end_ns)
        close_window(agent, now_ns);
    agent->claimed_ns = now_ns;
    agent->step_due_ns = agent->window_end_ns;
    // From the clock, so that it goes on rising when the agent is restarted.
    agent->sequence = max_i64(agent->sequence + 1, now_ns / NS_PER_MS);

    struct claim claim = {.sequence = agent->sequence, .revision = agent->revision};
    for (int i = 0; i < DIRECTIONS; i++) {
        claim.rate[i] = agent->directions[i].rate;
        claim.share[i] = agent->directions[i].share;
        claim.demand[i] = agent->directions[i].demand.rate;
    }
    return claim;
}

static uint64_t part_of(uint64_t rate, uint64_t parts)
{
    return rate == RATE_UNLIMITED ? RATE_UNLIMITED : max_u64(1, rate / parts);
}

static uint64_t hosts_of(const struct agent *agent)
{
    return agent->hosts ? agent->hosts : HOSTS_ASSUMED;
}

// When its own lease ends, a host may lower its share but not raise it: others may have renewed
// theirs just before the fault. One lease later those have run out too.
static uint64_t safe_share(const struct agent *agent, enum direction which, int64_t now_ns)
{
    const struct agent_direction *direction = &agent->directions[which];
    uint64_t equal = part_of(direction->rate, hosts_of(agent));
    if (direction->granted == 0 || now_ns >= agent->lease_end_ns + LEASE_NS)
        return equal;
    return now_ns < agent->lease_end_ns ? direction->granted : min_u64(direction->granted, equal);
}

static void put_in_force(struct agent *agent, enum direction which, uint64_t share, int64_t now_ns)
{
    struct rate_source *source = &agent->sources[which];
    agent->directions[which].share = share;
    if (LOAD_RELAXED(&source->rate) != share)
        rate_source_set_rate(source, share, now_ns);
}

int64_t agent_tick(struct agent *agent, int64_t now_ns)
{
    account(agent, now_ns);
    for (int i = 0; i < DIRECTIONS; i++)
        put_in_force(agent, i, safe_share(agent, i, now_ns), now_ns);
    if (now_ns < agent->lease_end_ns)
        return min_i64(agent->step_due_ns, agent->lease_end_ns);
    return agent->step_due_ns;
}

static void count_hosts(struct agent *agent, const struct grant *grant)
{
    if (!grant->settling || grant->hosts > hosts_of(agent))
        agent->hosts = grant->hosts;
}

// Waking costs Redis more than a step does, so hosts aim at the nearest beat of its clock and are
// served in batches.
static void keep_the_beat(struct agent *agent, const struct grant *grant)
{
    int64_t late_ms = (int64_t)((grant->server_ms + BEAT_MS / 2) % BEAT_MS) - BEAT_MS / 2;
    if (agent->claimed_ns == agent->window_start_ns)
        agent->step_due_ns = agent->window_end_ns -= late_ms * NS_PER_MS;
}

void agent_accept(struct agent *agent, const struct grant *grant, int64_t now_ns)
{
    agent->revision = grant->revision;
    agent->lease_end_ns = agent->claimed_ns + LEASE_NS;
    count_hosts(agent, grant);
    keep_the_beat(agent, grant);
    if (grant->is_short)
        agent->step_due_ns = min_i64(agent->step_due_ns, now_ns + SHORT_STEP_NS);

    uint64_t fallback[DIRECTIONS];
    for (int i = 0; i < DIRECTIONS; i++) {
        struct agent_direction *direction = &agent->directions[i];
        direction->rate = grant->rate[i];
        direction->granted = grant->share[i];
        fallback[i] = part_of(direction->rate, hosts_of(agent));
        // Others wait for what this host gives up, so it confirms a large cut early.
        if (direction->granted < direction->share - direction->share / 20)
            agent->step_due_ns = 0;
    }
    // The lease comes first: no raised limit is ever without one.
    lease_renew(agent->lease, agent->lease_end_ns, fallback);
    // The next claim confirms this share, so it waits until the members obey it.
    agent->step_due_ns = max_i64(agent->step_due_ns, now_ns + TAKES_EFFECT_NS);
    agent_tick(agent, now_ns);
}

void agent_retire(struct agent *agent, int64_t now_ns)
{
    for (int i = 0; i < DIRECTIONS; i++) {
        const struct agent_direction *direction = &agent->directions[i];
        uint64_t floor = part_of(direction->rate, hosts_of(agent) * FLOORS_PART);
        put_in_force(agent, i, direction->share ? min_u64(floor, direction->share) : floor, now_ns);
    }
    lease_clear(agent->lease);
}
