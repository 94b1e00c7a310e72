#include "core/throttle/pool_state.h"

#include <string.h>

#include "core/throttle/main_rate.h"

#define NO_PERIOD INT64_MIN

_Static_assert(offsetof(struct pool_state, quota) == 128 &&
                   offsetof(struct pool_state, period) == 320 &&
                   offsetof(struct pool_state, zone) == 384 && sizeof(struct zone) == 592 &&
                   offsetof(struct pool_state, rules) == 1024 &&
                   offsetof(struct pool_state, auto_room) == 663296 &&
                   offsetof(struct pool_state, link_room) == 671488 &&
                   offsetof(struct pool_state, cap_room) == 672512 &&
                   offsetof(struct pool_state, peer_totals) == 696064 &&
                   sizeof(struct pool_state) == 720640,
               "the shared pool's layout depends on it");

void pool_state_init(struct pool_state *pool_state, const struct settings *settings)
{
    const struct policy *policy = &settings->policy;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t rate = settings->rate[direction];
        rate_source_init(&pool_state->main[direction],
                         rate == RATE_AUTO ? auto_start_rate(settings->auto_bounds) : rate,
                         settings->burst);
        for (size_t i = 0; i < policy->rules.count; i++)
            rate_source_init(&pool_state->rules[i][direction],
                             policy->rules.entries[i].treatment.rate[direction], settings->burst);
    }
    quota_init(&pool_state->quota, settings->quota, settings->quota_rate, settings->burst);
    pool_state->quota_scope = settings->quota_scope;
    lease_clear(&pool_state->lease);
    STORE_RELAXED(&pool_state->period, NO_PERIOD);
    if (policy->schedule.count > 0)
        pool_state->zone = settings->zone;
    pool_set_network(pool_state, &settings->network);
    main_rate_init(pool_state, settings);
}

void pool_state_copy(struct pool_state *to, const struct pool_state *from, size_t rule_count)
{
    memcpy(to, from, offsetof(struct pool_state, rules) + rule_count * sizeof to->rules[0]);
    atomic_store(&to->required, atomic_load(&from->required));
    if (pool_has(to, FEATURE_AUTO))
        memcpy(to->auto_room, from->auto_room, sizeof to->auto_room);
    if (pool_has(to, FEATURE_LINK))
        memcpy(to->link_room, from->link_room, sizeof to->link_room);
    if (pool_has(to, FEATURE_CAP))
        memcpy(to->cap_room, from->cap_room, sizeof to->cap_room);
    if (pool_has(to, FEATURE_RULES))
        memcpy(&to->live_rules, &from->live_rules, sizeof to->live_rules);
}

void pool_set_network(struct pool_state *pool_state, const struct network *network)
{
    if (!network->is_set && !network->has_seed && network->spared_billionths == 0 &&
        !pool_has(pool_state, FEATURE_LINK))
        return;
    network_state_write(&pool_state->network, network);
    pool_require(pool_state, FEATURE_LINK);
}

struct quota_scope pool_state_quota_scope(const struct pool_state *pool_state)
{
    struct quota_scope scope = pool_state->quota_scope;
    scope.skipped %= 1U << UP | 1U << DOWN; // nothing may turn a quota off
    scope.device[DEVICE_NAME_SIZE - 1] = '\0';
    return scope;
}

void pool_state_follow_schedule(struct pool_state *pool_state, const struct schedule *schedule,
                                int64_t wall_ns, int64_t now_ns)
{
    if (schedule->count == 0 || lease_is_held(&pool_state->lease))
        return;
    struct period period =
        schedule_period(schedule, zone_local_s(&pool_state->zone, wall_ns / NS_PER_S));
    if (atomic_load_explicit(&pool_state->period, memory_order_acquire) == period.start_local_s)
        return;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        main_rate_set(pool_state, direction, period.entry->rate[direction], now_ns);
    // Last, and released: a member killed on the way leaves the work to the next, and one that
    // applied an old period late is corrected by the next.
    atomic_store_explicit(&pool_state->period, period.start_local_s, memory_order_release);
}
