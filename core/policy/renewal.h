// When a cap renews: each day, week or month, by the wall clock.
#ifndef CORE_POLICY_RENEWAL_H
#define CORE_POLICY_RENEWAL_H

#include "core/base/limit.h"
#include "core/policy/calendar.h"

// The numbers are stored.
enum renewal_period {
    RENEWS_NEVER = 0,
    RENEWS_DAILY = 1,
    RENEWS_WEEKLY = 2,
    RENEWS_MONTHLY = 3,
};

struct renewal {
    int64_t period; // an enum renewal_period
    int64_t at;     // from 0: the minute of the day, the day of the week, or the day of the month
};

bool renewal_is_valid(struct renewal renewal);

// The first renewal after a local time, and the last one up to it. A day that a month lacks falls
// on its last. These need a valid renewal.
int64_t renewal_after(struct renewal renewal, int64_t local_s);
int64_t renewal_up_to(struct renewal renewal, int64_t local_s);

// "50GB", "50GB/month" or "off".
bool parse_renewing_quota(struct span typed, uint64_t *bytes, enum renewal_period *period,
                          struct text *why);

// "15", "Mon" or "03:00", each of which implies its period.
bool parse_renewal(struct span typed, struct renewal *renewal, struct text *why);

// Whether QUOTA_RESET, which may be unset, goes with this period.
bool renewal_suits(struct renewal reset, enum renewal_period period, struct text *why);

// "day", "week" or "month"; and what parse_renewal reads.
const char *renewal_period_name(int64_t period);
void renewal_spell(struct renewal renewal, struct text *text);

// "50 GB/month", or "50 GB" for RENEWS_NEVER.
void text_add_quota(struct text *text, uint64_t bytes, int64_t period);

// "up", "down" or "both".
const char *quota_direction_name(struct quota_scope scope);

// `, downloads only, only over "wwan0"`, or nothing for a quota that counts everything.
void quota_scope_describe(struct quota_scope scope, struct text *text);

#endif
