#include "core/membership/pool_ref.h"

#include <string.h>

#include "core/base/environment.h"
#include "core/os/settings_load.h"
#include "core/throttle/main_rate.h"

#define POOL_REF_VERSION "2"

// The value is the version, the name and these numbers, with a colon before each but the first.
static const size_t numbers[] = {
    offsetof(struct pool_ref, user),
    offsetof(struct pool_ref, flags),
    offsetof(struct pool_ref, rate[UP]),
    offsetof(struct pool_ref, rate[DOWN]),
    offsetof(struct pool_ref, burst.bytes),
    offsetof(struct pool_ref, burst.duration_ns),
    offsetof(struct pool_ref, quota),
    offsetof(struct pool_ref, quota_rate[UP]),
    offsetof(struct pool_ref, quota_rate[DOWN]),
    offsetof(struct pool_ref, inode),
    offsetof(struct pool_ref, job),
    offsetof(struct pool_ref, weight),
    offsetof(struct pool_ref, priority),
    offsetof(struct pool_ref, print),
    offsetof(struct pool_ref, auto_directions),
    offsetof(struct pool_ref, auto_bounds.least),
    offsetof(struct pool_ref, auto_bounds.most),
    offsetof(struct pool_ref, auto_bounds.delay_ns),
    offsetof(struct pool_ref, birth),
};

void pool_ref_variable(enum setting_id id, unsigned level, char name[POOL_REF_NAME_SIZE])
{
    struct text text = text_in(name, POOL_REF_NAME_SIZE);
    text_add(&text, POOL_REF_PREFIX);
    text_add(&text, setting_table[id].variable + strlen(SETTING_PREFIX));
    text_add_number(&text, level);
}

const char *pool_ref_find(char *const *envp, enum setting_id id, unsigned level)
{
    char name[POOL_REF_NAME_SIZE];
    pool_ref_variable(id, level, name);
    const char *value = environment_get(envp, name);
    return value != NULL && *value != '\0' ? value : NULL;
}

bool pool_ref_parse(struct pool_ref *ref, const char *value)
{
    struct span rest = span_of(value);
    struct span field;
    if (!span_take_prefix(&rest, POOL_REF_VERSION ":"))
        return false;
    span_split(rest, ":", &field, &rest);
    if (!parse_pool_name(field, ref->name, TEXT_UNHEARD))
        return false;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        span_split(rest, ":", &field, &rest);
        if (!span_to_u64(field, (uint64_t *)((char *)ref + numbers[i])))
            return false;
    }
    return rest.length == 0;
}

void pool_ref_spell(const struct pool_ref *ref, struct text *value)
{
    text_add(value, POOL_REF_VERSION ":");
    text_add(value, ref->name);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        text_add(value, ":");
        text_add_number(value, *(const uint64_t *)((const char *)ref + numbers[i]));
    }
}

void pool_ref_update(struct pool_ref *ref, const struct pool_state *pool_state)
{
    ref->auto_directions = 0;
    ref->auto_bounds = main_rate_bounds(pool_state);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        ref->auto_directions |= (uint64_t)main_rate_is_auto(pool_state, direction) << direction;
        // A pause would never end for a process on its own, so the earlier rate stays.
        uint64_t rate = LOAD_RELAXED(&pool_state->main[direction].rate);
        if (rate != RATE_PAUSED)
            ref->rate[direction] = rate;
        else if (ref->rate[direction] == RATE_UNLIMITED)
            ref->rate[direction] = 1;
        if (!(ref->flags & POOL_REF_OWN_QUOTA_RATE))
            ref->quota_rate[direction] = LOAD_RELAXED(&pool_state->quota.rate[direction]);
    }
    ref->burst = rate_source_burst(&pool_state->main[UP]);
    ref->quota = quota_is_set(&pool_state->quota) ? max_u64(quota_left(&pool_state->quota), 1) : 0;
}

// The main limit as it was set, which may be RATE_AUTO.
static uint64_t pool_ref_rate(const struct pool_ref *ref, enum direction direction)
{
    return ref->auto_directions >> direction & 1 ? RATE_AUTO
                                                 : min_u64(ref->rate[direction], RATE_MAX);
}

bool pool_ref_settings(const struct pool_ref *ref, const struct policy_text *lists,
                       char *const *envp, struct settings *settings, struct text *why)
{
    struct raw_settings raw;
    settings_gather(&raw, envp);
    memset(raw.variable, 0, sizeof raw.variable);
    raw.variable[SETTING_RULES] = lists->rules;
    raw.variable[SETTING_EXCEPT] = lists->except;
    raw.variable[SETTING_SCHEDULE] = lists->schedule;
    if (!settings_load(settings, &raw, why))
        return false;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        if (settings->policy.schedule.count == 0)
            settings->rate[direction] = pool_ref_rate(ref, direction);
        settings->quota_rate[direction] = min_u64(ref->quota_rate[direction], RATE_MAX);
    }
    settings->burst = ref->burst;
    settings->auto_bounds = ref->auto_bounds;
    settings->quota = min_u64(ref->quota, QUOTA_MAX_BYTES);
    return true;
}
