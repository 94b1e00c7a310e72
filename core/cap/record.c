#include "core/cap/record.h"

#include "core/base/base.h"
#include "core/policy/values.h"

#include <string.h>

#define TIME_MAX_S (INT64_C(1) << 38) // beyond the year 10000
// A pace is taken over at least this part of the period, or a first download would pass for it.
#define PACE_MIN_PARTS 30

static bool is_within(int64_t value, int64_t most)
{
    return value >= 0 && value <= most;
}

// Or none: letters and signs, and then zeros.
static bool is_device_name(const char name[DEVICE_NAME_SIZE])
{
    size_t at = 0;
    while (at < DEVICE_NAME_SIZE - 1 && name[at] > ' ' && name[at] <= '~')
        at++;
    while (at < DEVICE_NAME_SIZE && name[at] == '\0')
        at++;
    return at == DEVICE_NAME_SIZE;
}

bool cap_record_is_valid(const struct cap_record *record)
{
    bool has_renewal = cap_record_renews(record)
                           ? renewal_is_valid(record->renewal)
                           : record->renewal.at == 0 && record->renews_utc_s == TIME_MAX_S;
    return has_renewal && record->scope.skipped <= 1U << DOWN &&
           is_device_name(record->scope.device) && is_within(record->limit, QUOTA_MAX_BYTES) &&
           is_within(record->used, QUOTA_MAX_BYTES) && is_within(record->is_pinned, 1) &&
           is_within(record->has_warned, 1) && is_within(record->since_utc_s, TIME_MAX_S) &&
           is_within(record->renews_utc_s, TIME_MAX_S) &&
           is_within(record->renews_local_s, TIME_MAX_S);
}

static void plan_renewal(struct cap_record *record, const struct zone *zone, int64_t after_local_s)
{
    if (!cap_record_renews(record)) {
        record->renews_local_s = record->renews_utc_s = TIME_MAX_S;
        return;
    }
    record->renews_local_s = renewal_after(record->renewal, after_local_s);
    record->renews_utc_s = zone_utc_s(zone, record->renews_local_s);
}

void cap_record_renew(struct cap_record *record, const struct zone *zone, int64_t utc_s)
{
    if (utc_s < record->renews_utc_s || !cap_record_renews(record))
        return;
    int64_t local_s = max_i64(zone_local_s(zone, utc_s), record->renews_local_s);
    int64_t began_utc_s = zone_utc_s(zone, renewal_up_to(record->renewal, local_s));
    record->since_utc_s = min_i64(max_i64(began_utc_s, record->renews_utc_s), utc_s);
    record->used = record->has_warned = 0;
    plan_renewal(record, zone, local_s);
}

static struct cap_record with_terms(struct cap_record record, const struct cap_terms *terms)
{
    bool gives_period = terms->period != RENEWS_NEVER || (terms->limit > 0 && record.limit == 0);
    if (gives_period && terms->period != record.renewal.period)
        record.renewal = (struct renewal){terms->period, 0};
    if (terms->has_limit)
        record.limit = (int64_t)terms->limit;
    if (terms->has_direction)
        record.scope.skipped = terms->scope.skipped;
    if (terms->has_device)
        memcpy(record.scope.device, terms->scope.device, sizeof record.scope.device);
    if (terms->reset.period == record.renewal.period)
        record.renewal = terms->reset;
    return record;
}

static bool renew_alike(const struct cap_record *one, const struct cap_record *other)
{
    return one->renewal.period == other->renewal.period && one->renewal.at == other->renewal.at;
}

bool cap_record_has_terms(const struct cap_record *record, const struct cap_terms *terms)
{
    struct cap_record next = with_terms(*record, terms);
    return next.limit == record->limit && renew_alike(&next, record) &&
           memcmp(&next.scope, &record->scope, sizeof next.scope) == 0;
}

void cap_record_set_terms(struct cap_record *record, const struct cap_terms *terms,
                          const struct zone *zone, int64_t utc_s)
{
    struct cap_record next = with_terms(*record, terms);
    if (!cap_record_is_valid(record))
        next.since_utc_s = max_i64(utc_s, 0);
    if (!renew_alike(&next, record) || !cap_record_is_valid(record))
        plan_renewal(&next, zone, zone_local_s(zone, max_i64(utc_s, next.since_utc_s)));
    if (!cap_is_nearly_spent((uint64_t)next.used, (uint64_t)next.limit))
        next.has_warned = 0;
    *record = next;
}

// A count that begins later beats any other, so a pool that is out of sight takes a lower one too.
void cap_record_set_used(struct cap_record *record, uint64_t used, const struct zone *zone)
{
    if ((int64_t)used < record->used)
        record->since_utc_s++;
    else if ((int64_t)used > record->used && cap_record_renews(record))
        record->since_utc_s =
            zone_utc_s(zone, renewal_up_to(record->renewal, record->renews_local_s - 1));
    record->used = (int64_t)used;
    record->has_warned &= cap_is_nearly_spent(used, (uint64_t)record->limit);
}

bool cap_is_nearly_spent(uint64_t used, uint64_t limit)
{
    return used >= limit - limit / 10;
}

struct cap_forecast cap_record_forecast(const struct cap_record *record, int64_t utc_s)
{
    utc_s = max_i64(utc_s, record->since_utc_s); // the clock may have gone back
    int64_t end_local_s = record->renews_local_s;
    int64_t period_s = end_local_s - renewal_up_to(record->renewal, end_local_s - 1);
    double pace = (double)record->used /
                  (double)max_i64(utc_s - record->since_utc_s, period_s / PACE_MIN_PARTS);
    double left = (double)(record->limit - record->used);
    double to_come = pace * (double)max_i64(record->renews_utc_s - utc_s, 0);
    return (struct cap_forecast){(uint64_t)record->used + (to_come < (double)QUOTA_MAX_BYTES
                                                               ? (uint64_t)to_come
                                                               : QUOTA_MAX_BYTES),
                                 left > 0 && to_come > left ? utc_s + (int64_t)(left / pace) : 0};
}
