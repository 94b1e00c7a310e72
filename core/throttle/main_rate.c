#include "core/throttle/main_rate.h"

void main_rate_init(struct pool_state *pool_state, const struct settings *settings)
{
    if (!settings_use_auto(settings) && !auto_bounds_are_given(&settings->auto_bounds))
        return;
    main_rate_set_bounds(pool_state, &settings->auto_bounds);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        auto_rate_turn_off(&pool_state->auto_pair.way[direction]);
        if (settings->rate[direction] == RATE_AUTO)
            main_rate_set(pool_state, direction, RATE_AUTO, 0);
    }
}

void main_rate_set_bounds(struct pool_state *pool_state, const struct auto_bounds *bounds)
{
    for (int direction = UP; direction < DIRECTIONS; direction++)
        auto_rate_set_bounds(&pool_state->auto_pair.way[direction], bounds);
    pool_require(pool_state, FEATURE_AUTO);
}

void main_rate_set(struct pool_state *pool_state, enum direction direction, uint64_t rate,
                   int64_t now_ns)
{
    struct rate_source *source = &pool_state->main[direction];
    if (rate == RATE_AUTO) {
        pool_require(pool_state, FEATURE_AUTO);
        auto_rate_turn_on(&pool_state->auto_pair.way[direction], source, now_ns);
        return;
    }
    if (pool_has(pool_state, FEATURE_AUTO))
        auto_rate_turn_off(&pool_state->auto_pair.way[direction]);
    rate_source_set_rate(source, rate, now_ns);
}

struct auto_bounds main_rate_bounds(const struct pool_state *pool_state)
{
    return pool_has(pool_state, FEATURE_AUTO) ? auto_rate_bounds(&pool_state->auto_pair.way[UP])
                                              : (struct auto_bounds){0};
}
