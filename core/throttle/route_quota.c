// The quotas of a route's pools, taken and settled together.
#include "core/throttle/throttle.h"

static void settle(struct throttle *throttle, unsigned quotas, uint64_t taken, uint64_t used)
{
    for (unsigned i = 0; quotas >> i != 0; i++)
        if (quotas >> i & 1)
            quota_settle(&throttle->pools[i].pool_state->quota, taken, used,
                         throttle->refiller.platform);
}

enum quota_answer route_hold_quota(const struct route *route, enum direction direction,
                                   uint64_t bytes, bool whole, struct quota_hold *hold)
{
    struct throttle *throttle = route->throttle;
    unsigned quotas = LOAD_RELAXED(&route->direction[direction].quotas);
    *hold = (struct quota_hold){throttle, 0, bytes};
    for (unsigned i = 0; quotas >> i != 0; i++) {
        if (!(quotas >> i & 1))
            continue;
        enum quota_answer answer = quota_take(&throttle->pools[i].pool_state->quota, direction,
                                              &bytes, whole, throttle->refiller.platform);
        if (answer != QUOTA_GRANTED) {
            quota_hold_settle(hold, 0);
            return answer;
        }
        if (bytes < hold->bytes)
            settle(throttle, hold->quotas, hold->bytes - bytes, 0);
        hold->bytes = bytes;
        hold->quotas |= 1U << i;
    }
    return QUOTA_GRANTED;
}

void quota_hold_settle(struct quota_hold *hold, uint64_t used)
{
    settle(hold->throttle, hold->quotas, hold->bytes, used);
    hold->quotas = 0;
}
