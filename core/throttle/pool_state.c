#include "core/throttle/pool_state.h"

#define NO_TURN INT64_MIN

_Static_assert(offsetof(struct ledger, quota) == 128 && offsetof(struct ledger, turn) == 320 &&
                   offsetof(struct ledger, zone) == 384 && sizeof(struct zone) == 592 &&
                   offsetof(struct ledger, rules) == 1024,
               "the shared pool's layout depends on it");

void ledger_init(struct ledger *ledger, const struct settings *settings)
{
    const struct policy *policy = &settings->policy;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        source_init(&ledger->main[direction], settings->rate[direction], settings->burst);
        for (size_t i = 0; i < policy->rules.count; i++)
            source_init(&ledger->rules[i][direction], policy->rules.entries[i].rate[direction],
                        settings->burst);
    }
    quota_init(&ledger->quota, settings->quota, settings->quota_rate, settings->burst);
    lease_clear(&ledger->lease);
    STORE_RELAXED(&ledger->turn, NO_TURN);
    if (policy->schedule.count > 0)
        ledger->zone = settings->zone;
}

void ledger_follow_schedule(struct ledger *ledger, const struct schedule *schedule, int64_t wall_ns,
                            int64_t now_ns)
{
    if (schedule->count == 0 || lease_is_held(&ledger->lease))
        return;
    struct turn turn = schedule_turn(schedule, zone_local_s(&ledger->zone, wall_ns / NS_PER_S));
    if (atomic_load_explicit(&ledger->turn, memory_order_acquire) == turn.start_local_s)
        return;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct source *source = &ledger->main[direction];
        source_set_limit(source, turn.entry->rate[direction], source_burst(source), now_ns);
    }
    // Last, and released: a member killed on the way leaves the work to the next, and one that
    // applied an old turn late is corrected by the next.
    atomic_store_explicit(&ledger->turn, turn.start_local_s, memory_order_release);
}
