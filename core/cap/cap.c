#include "core/cap/cap.h"

#include <string.h>

#include "core/base/base.h"
#include "core/base/log.h"

_Static_assert(sizeof(struct cap_record) == 96 && offsetof(struct cap, zone) == 256 &&
                   sizeof(struct cap) == 1944,
               "the shared pool's layout depends on it");

bool cap_read(const struct cap *cap, struct cap_record *record)
{
    int64_t words[CAP_RECORD_WORDS];
    for (size_t i = 0; i < CAP_RECORD_WORDS; i++)
        words[i] = LOAD_RELAXED(&cap->stored[i]);
    memcpy(record, words, sizeof words);
    return cap_record_is_valid(record) && record->limit > 0;
}

bool cap_read_current(const struct cap *cap, const struct quota *quota, struct cap_record *record)
{
    bool is_on = cap_read(cap, record);
    record->used = (int64_t)min_u64(LOAD_RELAXED(&quota->spent), QUOTA_MAX_BYTES);
    return is_on;
}

bool cap_has_news(const struct cap *cap, const struct quota *quota)
{
    struct cap_record saved;
    return cap_read(cap, &saved) && (LOAD_RELAXED(&quota->spent) != (uint64_t)saved.used ||
                                     (LOAD_RELAXED(&cap->has_warned) && !saved.has_warned));
}

bool cap_needs_saving(const struct cap *cap, const struct quota *quota, int64_t utc_s)
{
    struct cap_record saved;
    return cap_has_news(cap, quota) || (cap_read(cap, &saved) && utc_s >= saved.renews_utc_s);
}

// A file that was deleted, or replaced by an older copy, takes nothing off the count.
static void add_news(const struct cap *cap, const struct cap_record *saved, uint64_t spent,
                     struct cap_record *record)
{
    bool counts_more = record->renews_utc_s == saved->renews_utc_s && record->used > saved->used;
    if (!cap_record_is_valid(record) || (record->since_utc_s < saved->since_utc_s && !counts_more))
        *record = *saved;
    if (record->since_utc_s == saved->since_utc_s) {
        record->used = max_i64(record->used, saved->used);
        record->has_warned |= LOAD_RELAXED(&cap->has_warned) != 0;
    }
    uint64_t unsaved = min_u64(spent - min_u64(spent, (uint64_t)saved->used), QUOTA_MAX_BYTES);
    record->used = (int64_t)min_u64((uint64_t)record->used + unsaved, QUOTA_MAX_BYTES);
}

uint64_t cap_merge_into(const struct cap *cap, const struct quota *quota, struct cap_record *record,
                        const struct zone *zone, int64_t utc_s)
{
    struct cap_record saved;
    uint64_t spent = LOAD_RELAXED(&quota->spent);
    if (cap_read(cap, &saved))
        add_news(cap, &saved, spent, record);
    if (cap_record_is_valid(record))
        cap_record_renew(record, zone, utc_s);
    return spent;
}

void cap_adopt(struct cap *cap, struct quota *quota, const struct cap_record *record,
               uint64_t merged, int64_t now_ns)
{
    int64_t words[CAP_RECORD_WORDS];
    memcpy(words, record, sizeof words);
    quota_change(quota, (uint64_t)record->limit, record->used - (int64_t)merged, now_ns);
    for (size_t i = 0; i < CAP_RECORD_WORDS; i++)
        STORE_RELAXED(&cap->stored[i], words[i]);
    // A member may have warned since the merge.
    if (record->has_warned ||
        !cap_is_nearly_spent(LOAD_RELAXED(&quota->spent), (uint64_t)record->limit))
        STORE_RELAXED(&cap->has_warned, record->has_warned != 0);
}

void cap_untie(struct cap *cap)
{
    STORE_RELAXED(&cap->stored[offsetof(struct cap_record, limit) / sizeof(int64_t)], 0);
}

void cap_warn_if_nearly_spent(struct cap *cap, const struct quota *quota, const char *name)
{
    struct cap_record record;
    if (LOAD_RELAXED(&cap->has_warned) || !log_enabled(LEVEL_WARN) ||
        !cap_is_nearly_spent(LOAD_RELAXED(&quota->spent), LOAD_RELAXED(&quota->limit)) ||
        !cap_read_current(cap, quota, &record) || !cap_record_renews(&record) ||
        atomic_exchange(&cap->has_warned, 1) != 0)
        return;
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add_pool(&text, name);
    text_add(&text, " has reached 90% of its cap: ");
    cap_describe(&record, &text);
    log_line(LEVEL_WARN, buffer);
}

void cap_describe(const struct cap_record *record, struct text *text)
{
    uint64_t limit = (uint64_t)record->limit;
    text_add_size_like(text, (uint64_t)record->used, limit);
    text_add(text, " used and ");
    text_add_size_like(text, (uint64_t)max_i64(record->limit - record->used, 0), limit);
    text_add(text, " left of ");
    text_add_quota(text, limit, record->renewal.period);
    quota_scope_describe(record->scope, text);
    if (cap_record_renews(record)) {
        text_add(text, ", which renews ");
        text_add_local_time(text, record->renews_local_s);
    }
}
