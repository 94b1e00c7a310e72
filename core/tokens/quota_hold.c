#include "core/tokens/quota_hold.h"

void quota_hold_settle(struct quota_hold hold, uint64_t used)
{
    for (unsigned i = 0; hold.pools >> i != 0; i++)
        if (hold.pools >> i & 1)
            quota_settle(hold.quotas->of_pool[i], hold.bytes, used, hold.quotas->slow[i],
                         hold.quotas->platform);
    if (hold.quotas != NULL && hold.quotas->tend != NULL)
        hold.quotas->tend(hold.quotas->context, used);
}

enum quota_answer quota_hold_take(struct quota_hold *hold, const struct quotas *quotas,
                                  unsigned pools, enum direction direction, uint64_t bytes,
                                  bool whole)
{
    *hold = (struct quota_hold){quotas, 0, bytes};
    for (unsigned i = 0; pools >> i != 0; i++) {
        if (!(pools >> i & 1))
            continue;
        enum quota_answer answer = quota_take(quotas->of_pool[i], direction, &bytes, whole,
                                              quotas->slow[i], quotas->platform);
        if (answer != QUOTA_GRANTED) {
            quota_hold_settle(*hold, 0);
            hold->pools = 0;
            return answer;
        }
        if (bytes < hold->bytes)
            quota_hold_settle((struct quota_hold){quotas, hold->pools, hold->bytes - bytes}, 0);
        hold->bytes = bytes;
        hold->pools |= 1U << i;
    }
    return QUOTA_GRANTED;
}
