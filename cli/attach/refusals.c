#include "cli/attach/refusals.h"

#include "core/throttle/main_rate.h"

#define REMEDY "start the program under bwthrottle for that"

static bool needs_own_start(enum setting_id id)
{
    switch (id) {
    case SETTING_AUTO_MIN:
    case SETTING_AUTO_MAX:
    case SETTING_AUTO_DELAY:
    case SETTING_PER_CONN:
    case SETTING_PER_HOST:
    case SETTING_PER_CLIENT:
    case SETTING_NETWORK_SEED:
    case SETTING_FAULT_SHARE:
    case SETTING_RETRY_CAPACITY:
    case SETTING_ENGINE:
    case SETTING_RCVBUF:
    case SETTING_IO_URING:
    case SETTING_DISABLE:
    case SETTING_STATS:
        return true;
    default:
        return setting_is(id, SLOWS_NETWORK) || setting_is(id, TUNES_RETRIES);
    }
}

void refuse_settings(const struct job *job)
{
    if (job->settings.disable)
        fail("--attach limits nothing while %s is set", setting_origin(SETTING_DISABLE));
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (job->settings.given[id] && needs_own_start(id))
            fail("--attach cannot honour %s; " REMEDY, setting_origin(id));
    if (job->settings.network.has_rules || policy_find_name(&job->settings.policy, NULL, NULL))
        fail("--attach cannot honour a host name, or a rule with more than rates; " REMEDY);
    if (settings_use_auto(&job->settings))
        fail("--attach cannot honour a rate of auto; give a number, or " REMEDY);
}

const char *refused_in_pools(const struct throttle *throttle)
{
    for (unsigned i = 0; i < throttle->pool_count; i++) {
        const struct pool_view *view = &throttle->pools[i];
        if (main_rate_is_auto(view->pool_state, UP) || main_rate_is_auto(view->pool_state, DOWN))
            return "rate auto";
        if (pool_has_network(view->pool_state))
            return "network";
        if (pool_has(view->pool_state, FEATURE_RULES))
            return "rules by set --match";
        if (policy_find_name(view->policy, NULL, NULL))
            return "host names";
        for (int limit = 0; view->job.record != NULL && limit < SOCKET_LIMITS; limit++)
            if (rates_limit(job_terms(view->job.record).rate[limit]))
                return setting_table[socket_limit_setting(limit)].flag;
    }
    return NULL;
}
