#include "core/settings/whose_limits.h"

#include <string.h>

#include "core/auto/auto_rate.h"
#include "core/base/base.h"

#define IS_SAME(one, other) (memcmp(&(one), &(other), sizeof(one)) == 0)

static unsigned parts_given(const struct settings *job)
{
    const struct policy *policy = &job->policy;
    bool has_rates =
        rates_limit(job->rate) || policy->rules.count > 0 || policy->schedule.count > 0;
    return (has_rates ? PART_RATES : 0) |
           (job->quota > 0 && job->quota_period == RENEWS_NEVER ? PART_QUOTA : 0) |
           (job->network.is_set ? PART_NETWORK : 0) | (policy->except.count > 0 ? PART_EXCEPT : 0);
}

static bool rates_differ(const struct settings *job, const struct pool_limits *pool)
{
    bool differ = strcmp(job->policy_text.rules, pool->lists.rules) != 0 ||
                  strcmp(job->policy_text.schedule, pool->lists.schedule) != 0 ||
                  (job->given[SETTING_BURST] && !IS_SAME(job->burst, pool->burst));
    for (int direction = UP; direction < DIRECTIONS; direction++)
        differ |=
            job->rate[direction] != RATE_UNLIMITED && job->rate[direction] != pool->rate[direction];
    struct auto_bounds asked = auto_bounds_in_force(job->auto_bounds);
    struct auto_bounds found = auto_bounds_in_force(pool->auto_bounds);
    return differ || (job->given[SETTING_AUTO_MIN] && asked.least != found.least) ||
           (job->given[SETTING_AUTO_MAX] && asked.most != found.most) ||
           (job->given[SETTING_AUTO_DELAY] && asked.delay_ns != found.delay_ns);
}

static bool networks_differ(const struct network *job, const struct network *pool)
{
    return !pool->is_set || network_print(job) != network_print(pool) ||
           (job->has_seed && (!pool->has_seed || job->seed != pool->seed));
}

unsigned whose_limits(const struct settings *job, const struct pool_limits *pool)
{
    if (pool->kind == POOL_OF_THIS_JOB)
        return 0;
    // Delays add up, so the network that a pool has already is never a job's own as well.
    unsigned own = networks_differ(&job->network, &pool->network) ? PART_NETWORK : 0;
    bool is_the_users = pool->kind == POOL_OF_THE_USER;
    if (is_the_users || rates_differ(job, pool))
        own |= PART_RATES;
    if (is_the_users || job->quota != pool->quota || !IS_SAME(job->quota_scope, pool->quota_scope))
        own |= PART_QUOTA;
    if (is_the_users || strcmp(job->policy_text.except, pool->lists.except) != 0)
        own |= PART_EXCEPT;
    return own & parts_given(job);
}

bool whose_quota_rate(const struct settings *job, const struct pool_limits *pool,
                      uint64_t rate[DIRECTIONS])
{
    bool is_a_jobs_quota = pool->kind != POOL_OF_THE_USER && pool->quota > 0;
    bool is_shared = is_a_jobs_quota;
    bool asks_to_stop = job->quota == pool->quota && !rates_limit(job->quota_rate);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t of_pool = pool->quota_rate[direction];
        rate[direction] = !is_a_jobs_quota ? job->quota_rate[direction]
                          : of_pool == 0 || asks_to_stop
                              ? 0
                              : narrower_rate(job->quota_rate[direction], of_pool);
        is_shared &= rate[direction] == of_pool;
    }
    return !is_shared;
}

void settings_select(struct settings *selected, const struct settings *job, unsigned parts)
{
    settings_clear(selected);
    selected->policy_text.except = job->policy_text.except;
    if (parts & PART_RATES) {
        memcpy(selected->rate, job->rate, sizeof selected->rate);
        selected->burst = job->burst;
        selected->auto_bounds = job->auto_bounds;
        selected->policy_text = job->policy_text;
        if (job->policy.schedule.count > 0)
            selected->zone = job->zone;
    }
    if (parts & PART_QUOTA) {
        selected->quota = job->quota;
        selected->quota_scope = job->quota_scope;
        memcpy(selected->quota_rate, job->quota_rate, sizeof selected->quota_rate);
    }
    if (parts & PART_NETWORK)
        selected->network = job->network;
    policy_parse(&selected->policy, &selected->policy_text, TEXT_UNHEARD);
}

bool settings_give_limits(const struct settings *settings)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (setting_is(id, IS_JOB_TERM) && settings->given[id])
            return true;
    return parts_given(settings) != 0 || rates_limit(settings->quota_rate);
}

#define BYTES_OF(field) ((struct span){(const char *)&(field), sizeof(field)})

uint64_t settings_print_limits(const struct settings *settings)
{
    uint64_t network = network_print(&settings->network);
    const struct span parts[] = {
        span_of(settings->pool),
        BYTES_OF(settings->rate),
        BYTES_OF(settings->burst),
        BYTES_OF(settings->auto_bounds),
        BYTES_OF(settings->quota),
        BYTES_OF(settings->quota_rate),
        BYTES_OF(settings->quota_scope),
        BYTES_OF(network),
        span_of(settings->policy_text.rules),
        span_of(settings->policy_text.except),
        span_of(settings->policy_text.schedule),
    };
    uint64_t print = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        print = print * UINT64_C(1099511628211) + span_hash(parts[i]);
    return print;
}

uint64_t settings_print(const struct settings *settings)
{
    return settings_print_limits(settings) + span_hash(BYTES_OF(settings->terms));
}
