#include "core/supply/supply.h"

static _Atomic int64_t *timestamp_of(struct supply *supply, struct pace pace, int64_t now_ns)
{
    timestamp_finder *find = LOAD_RELAXED(&supply->find);
    if (find)
        STORE_RELAXED(&supply->spent_until_ns, find(supply, pace, now_ns));
    return LOAD_RELAXED(&supply->spent_until_ns);
}

int64_t supply_slack_ns(struct supply *supply, struct pace pace, int64_t now_ns)
{
    return spent_slack_ns(timestamp_of(supply, pace, now_ns), pace, now_ns) -
           share_owed_ns(&supply->share, pace, now_ns);
}

int64_t supply_lone_slack_ns(struct supply *supply, struct pace pace, int64_t now_ns)
{
    return share_has_rivals(&supply->share, now_ns)
               ? -1
               : spent_slack_ns(timestamp_of(supply, pace, now_ns), pace, now_ns);
}

int64_t supply_take_ns(struct supply *supply, struct pace pace, int64_t slice_ns, int64_t now_ns,
                       int64_t ahead_ns, uint64_t least, uint64_t most)
{
    _Atomic int64_t *spent_until_ns = timestamp_of(supply, pace, now_ns);
    if (LOAD_RELAXED(spent_until_ns) >= now_ns + ahead_ns)
        return 0;
    int64_t owed_ns = share_owed_ns(&supply->share, pace, now_ns);
    if (owed_ns > 0)
        ahead_ns = -owed_ns;
    pace.depth_ns += ahead_ns;
    int64_t duration_ns = spent_take_ns(spent_until_ns, pace, now_ns + ahead_ns, least, most);
    share_charge(&supply->share, duration_ns, slice_ns, now_ns);
    return duration_ns;
}

void supply_restore(struct supply *supply, int64_t duration_ns)
{
    spent_restore(LOAD_RELAXED(&supply->spent_until_ns), duration_ns);
    share_restore(&supply->share, duration_ns);
}

int64_t supply_reserve(struct supply *supply, struct pace pace, int64_t slice_ns, int64_t now_ns,
                       int64_t duration_ns)
{
    share_charge(&supply->share, duration_ns, slice_ns, now_ns);
    return spent_reserve(timestamp_of(supply, pace, now_ns), pace, now_ns, duration_ns);
}

int64_t supply_ask(struct supply *supply, struct pace pace, int64_t now_ns, int64_t duration_ns)
{
    if (!supply->share.job)
        return 0;
    return share_ask(&supply->share, pace,
                     spent_slack_ns(timestamp_of(supply, pace, now_ns), pace, now_ns), duration_ns,
                     now_ns);
}
