#include "cli/relay/job/path.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "cli/sys/clock.h"

#define NEWS_SLOW_NS (4 * NS_PER_MS)
#define NEWS_NAMED_NS (500 * NS_PER_MS)

// Each pool of a path.
// NOLINTBEGIN(bugprone-macro-parentheses): it declares `i`
#define FOR_EACH_POOL(i, path)                                                                     \
    for (unsigned i = 0; (path).pools >> (i) != 0; (i)++)                                          \
        if ((path).pools >> (i)&1)
// NOLINTEND(bugprone-macro-parentheses)

struct line_store paths_store;
struct trace paths_traces[DIRECTIONS];
static const struct throttle *limits;

void paths_open(const struct throttle *throttle)
{
    limits = throttle;
    paths_traces[UP].began_ns = paths_traces[DOWN].began_ns = clock_now_ns();
}

static struct rule_book book_of(unsigned pool)
{
    return pool_view_book(&limits->pools[pool]);
}

uint32_t paths_news(void)
{
    uint32_t news = 0;
    for (unsigned i = 0; i < limits->pool_count; i++) {
        if (pool_has(limits->pools[i].pool_state, FEATURE_LINK | FEATURE_RULES))
            news += atomic_load(&limits->pools[i].pool_state->live_rules.news);
    }
    return news;
}

int64_t paths_news_period_ns(void)
{
    return paths_are_slow() ? NEWS_SLOW_NS : limits->settings->pool[0] != '\0' ? NEWS_NAMED_NS : 0;
}

bool paths_find_name(bool (*visit)(const char *pattern, const void *context), const void *context)
{
    for (unsigned i = 0; i < limits->pool_count; i++) {
        if (book_find_name(book_of(i), visit, context))
            return true;
    }
    return false;
}

bool paths_are_slow(void)
{
    for (unsigned i = 0; i < limits->pool_count; i++) {
        if (pool_has_network(limits->pools[i].pool_state))
            return true;
    }
    return false;
}

struct path path_to(const struct endpoint *peer)
{
    struct path path = {.peer = *peer};
    route_look_up(limits, peer, path.rule);
    for (unsigned i = 0; i < limits->pool_count; i++) {
        if (path.rule[i] != POLICY_EXEMPT)
            path.pools |= 1U << i;
    }
    return path;
}

struct conditions path_conditions(struct path path)
{
    struct conditions conditions = {0};
    FOR_EACH_POOL(i, path)
    {
        struct network network = book_network(book_of(i), path.rule[i]);
        network.conditions.is_offline |= book_is_offline(book_of(i), &path.peer);
        conditions_add(&conditions, &network.conditions);
    }
    return conditions;
}

bool path_has_link(struct path path)
{
    FOR_EACH_POOL(i, path)
    {
        if (book_network(book_of(i), path.rule[i]).preset != 0)
            return true;
    }
    return false;
}

// It stands for the main limit, so a rule with a rate is free of it.
struct trace *path_trace(struct path path, enum direction direction)
{
    return paths_traces[direction].count > 0 && path.pools & 1 &&
                   !book_gives_rate(book_of(0), path.rule[0], direction)
               ? &paths_traces[direction]
               : NULL;
}

struct fault path_fault(struct path path, struct dice dice, unsigned *pool)
{
    FOR_EACH_POOL(i, path)
    {
        struct network network = book_network(book_of(i), path.rule[i]);
        *pool = i;
        if (network.fault.kind != FAULT_NONE && !dice_hit(dice, i, network.spared_billionths))
            return network.fault;
    }
    return (struct fault){0};
}

int64_t path_reset_ns(struct path path, unsigned *pool)
{
    int64_t latest_ns = 0;
    FOR_EACH_POOL(i, path)
    {
        int64_t reset_ns = book_reset_ns(book_of(i), &path.peer);
        *pool = reset_ns > latest_ns ? i : *pool;
        latest_ns = max_i64(latest_ns, reset_ns);
    }
    return latest_ns;
}

static struct rule_tally *tally_in(struct path path, unsigned pool)
{
    static struct rule_tally unread;
    struct rule_tally *tally = book_tally(book_of(pool), path.rule[pool]);
    return tally ? tally : &unread;
}

void path_count_connection(struct path path, const struct path *before)
{
    FOR_EACH_POOL(i, path)
    {
        if (!before || before->rule[i] != path.rule[i])
            atomic_fetch_add(&tally_in(path, i)->connections, 1);
    }
}

void path_count_failed_connect(struct path path)
{
    FOR_EACH_POOL(i, path)
    {
        atomic_fetch_add(&tally_in(path, i)->failed_connects, 1);
    }
}

void path_count_fault(struct path path, unsigned pool)
{
    atomic_fetch_add(&tally_in(path, pool)->faults, 1);
}

void path_count_bytes(struct path path, const struct route *route, enum direction direction,
                      uint64_t bytes)
{
    FOR_EACH_POOL(i, path)
    {
        if (route->inside.pools >> i & 1 || !book_gives_rate(book_of(i), path.rule[i], direction))
            atomic_fetch_add(&tally_in(path, i)->bytes[direction], bytes);
    }
}

// The innermost that is given. Else the pool keeps one that is drawn, for a summary to tell.
static uint64_t seed(void)
{
    for (unsigned i = 0; i < limits->pool_count; i++) {
        struct network network = book_network(book_of(i), POLICY_NO_RULE);
        if (network.has_seed)
            return network.seed;
    }
    uint32_t drawn = 0;
    uint32_t fresh =
        (uint32_t)dice_for((struct dice){(uint64_t)clock_wall_ns()}, (uint64_t)getpid()).key | 1;
    return atomic_compare_exchange_strong(&limits->pools[0].pool_state->live_rules.drawn_seed,
                                          &drawn, fresh)
               ? fresh
               : drawn;
}

struct dice paths_next_dice(enum transport transport)
{
    static uint64_t sockets[TRANSPORT_UDP + 1];
    if (sockets[transport] == 0)
        prctl(PR_SET_TIMERSLACK, 1L); // the default would add 0.1 ms to each round trip
    return dice_for(dice_for((struct dice){seed()}, transport), sockets[transport]++);
}
