#include "cli/ctl/model/own_limits.h"

#include <stdio.h>
#include <string.h>

#include "cli/ctl/base/common.h"
#include "cli/ctl/model/jobs.h"
#include "cli/sys/clock.h"
#include "core/throttle/main_rate.h"

static const struct policy *policy_of(const struct shared_pool *pool)
{
    static struct shared_policy copy;
    if (!shared_read_policy(pool, &copy, TEXT_UNHEARD))
        policy_clear(&copy.policy);
    return &copy.policy;
}

unsigned own_pool_parts(const struct shared_pool *own_pool)
{
    const struct policy *policy = policy_of(own_pool);
    struct pool_limits limits = shared_limits(own_pool, &(struct policy_text){0}, false);
    return (rates_limit(limits.rate) || policy->schedule.count > 0 || policy->rules.count > 0
                ? PART_RATES
                : 0) |
           (limits.quota > 0 ? PART_QUOTA : 0) |
           (network_is_on(&limits.network) ? PART_NETWORK : 0);
}

bool own_pool_open(struct shared_pool *own_pool, const struct shared_pool *pool, uint32_t job)
{
    const struct job_record *record = shared_job_record(pool->page, job);
    char name[POOL_NAME_MAX + 1];
    return record != NULL &&
           parse_pool_name(
               (struct span){record->own_pool, strnlen(record->own_pool, JOB_NAME_SIZE - 1)}, name,
               TEXT_UNHEARD) &&
           shared_open(own_pool, ctl_home(), name, TEXT_UNHEARD) == SHARED_FOUND;
}

static void add_part(struct text *text, const char *name, const char *value)
{
    text_add(text, text->length > 0 ? ", " : "");
    text_add(text, name);
    text_add(text, value);
}

// `rest` gets what is neither a rate nor a quota.
static void take_pool(struct own_limits *own, const struct shared_pool *own_pool, struct text *rest)
{
    struct shared_page *page = own_pool->page;
    const struct quota *quota = &page->pool_state.quota;
    own->parts |= own_pool_parts(own_pool);
    const struct policy *policy = policy_of(own_pool);
    pool_state_follow_schedule(&page->pool_state, &policy->schedule, clock_wall_ns(),
                               clock_now_ns());
    if (own->pool[0] == '\0')
        snprintf(own->pool, sizeof own->pool, "%.*s", JOB_NAME_SIZE - 1, own_pool->name);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        own->rate[direction] = narrower_rate(
            own->rate[direction], rate_source_pace(&page->pool_state.main[direction]).rate);
    if (quota_is_set(quota) && (own->quota == 0 || quota_left(quota) < own->quota_left)) {
        own->quota = LOAD_RELAXED(&quota->limit);
        own->quota_left = quota_left(quota);
    }
    if (main_rate_is_auto(&page->pool_state, UP) || main_rate_is_auto(&page->pool_state, DOWN))
        add_part(rest, "auto", "");
    if (policy->schedule.count > 0)
        add_part(rest, "a timetable", "");
    if (policy->rules.count > 0)
        add_part(rest, "rules", "");
    if (pool_has_network(&page->pool_state)) {
        struct network network = network_state_read(&page->pool_state.network);
        add_part(rest, "network ", "");
        network_describe(&network, rest);
    }
    for (size_t i = 0; i < policy->except.count; i++)
        add_part(rest,
                 policy->except.entries[i].is_only ? ONLY_PREFIX
                 : i == 0                          ? "except "
                                                   : "",
                 match_label(&policy->except.entries[i]).text);
}

static void describe(struct own_limits *own, const char *rest)
{
    struct text text = text_in(own->label.text, sizeof own->label.text);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        if (own->rate[direction] != RATE_UNLIMITED)
            add_part(&text, direction == UP ? "up " : "down ",
                     rate_label(own->rate[direction]).text);
    if (own->quota > 0) {
        add_part(&text, "quota ", size_label_like(own->quota_left, own->quota).text);
        text_add(&text, " left of ");
        text_add_size_like(&text, own->quota, own->quota);
    }
    if (rates_limit(own->quota_rate))
        add_part(&text, "quota-rate ",
                 rate_pair_label(
                     (uint64_t[]){own->quota_rate[UP] % RATE_MAX, own->quota_rate[DOWN] % RATE_MAX})
                     .text);
    if (*rest != '\0')
        add_part(&text, rest, "");
}

// A job's record outlives it for as long as no other needs the place, and a damaged pool may have
// jobs that are their own parents.
void own_limits_read(struct own_limits *own, const struct shared_pool *pool, uint32_t job)
{
    struct label rest;
    struct text rest_text = text_in(rest.text, sizeof rest.text);
    const struct job_record *record = shared_job_record(pool->page, job);
    *own = (struct own_limits){0};
    for (int direction = UP; record != NULL && direction < DIRECTIONS; direction++) {
        own->rate[direction] = rate_source_pace(&record->own[direction]).rate;
        own->quota_rate[direction] =
            min_u64(LOAD_RELAXED(&record->quota_rate[direction]), RATE_MAX);
    }
    own->parts = rates_limit(own->rate) ? PART_RATES : 0;
    for (int depth = 0; record != NULL && depth < POOLS_MAX; depth++) {
        struct shared_pool own_pool;
        if (own_pool_open(&own_pool, pool, job)) {
            take_pool(own, &own_pool, &rest_text);
            shared_close(&own_pool);
        }
        job = LOAD_RELAXED(&record->parent);
        record = shared_job_record(pool->page, job);
    }
    describe(own, rest.text);
}
