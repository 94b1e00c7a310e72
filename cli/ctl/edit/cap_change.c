// set --quota, and the flags that go with it.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/ctl/model/caps.h"
#include "cli/sys/clock.h"
#include "core/shared/shared_cap.h"

// Unlike a quota, it may be 0, with any unit that a size can have.
static bool parse_used(struct span typed, uint64_t *used, struct text *why)
{
    char buffer[32];
    struct text one = text_in(buffer, sizeof buffer);
    enum renewal_period period = RENEWS_NEVER;
    struct span clean = span_clean(typed);
    size_t zeros = min_u64(strspn(clean.data, "0."), clean.length);
    bool is_zero = clean.data[0] == '0' && span_leading_digits(span_after(clean, zeros)) == 0;
    text_add(&one, "1");
    text_add_bytes(&one, clean.data + zeros, clean.length - zeros);
    if (!parse_renewing_quota(is_zero ? span_of(buffer) : typed, used, &period, why))
        return false;
    if (period != RENEWS_NEVER || *used == 0)
        return text_refuse(why, "write a size, such as 18.5GB or 0");
    *used = is_zero ? 0 : *used;
    return true;
}

static bool is_given(const struct quota_edit *change)
{
    const struct cap_terms *terms = &change->terms;
    return change->has_used || terms->has_limit || terms->has_direction || terms->has_device;
}

bool quota_edit_parse(struct quota_edit *change, const struct options *options,
                      const struct settings *typed, struct text *why)
{
    change->terms = (struct cap_terms){.has_limit = typed->given[SETTING_QUOTA],
                                       .has_direction = typed->given[SETTING_QUOTA_DIRECTION],
                                       .has_device = typed->given[SETTING_QUOTA_DEVICE],
                                       .limit = typed->quota,
                                       .period = typed->quota_period,
                                       .reset = typed->quota_reset,
                                       .scope = typed->quota_scope};
    const char *used = option_to_parse(options, OPTION_QUOTA_USED, why);
    change->has_used = used != NULL;
    if (used != NULL && !parse_used(span_of(used), &change->used, why))
        return false;
    return option_to_parse(options, SETTING_QUOTA_RESET, why) == NULL ||
           renewal_suits(typed->quota_reset, typed->quota_period, why);
}

bool quota_edit_is_for_cap(const struct quota_edit *change, const struct shared_pool *pool)
{
    static struct cap_view view;
    if (change->terms.period != RENEWS_NEVER || change->terms.reset.period != RENEWS_NEVER)
        return true;
    cap_view_read(&view, pool);
    return is_given(change) && (view.is_on || view.fault[0] != '\0');
}

// A size alone keeps the period.
static bool decide(struct cap_record *record, const struct zone *zone, int64_t utc_s, void *context,
                   struct text *why)
{
    const struct quota_edit *change = context;
    const struct cap_terms *terms = &change->terms;
    if (terms->period == RENEWS_NEVER &&
        (record->limit == 0 || (terms->reset.period != RENEWS_NEVER && !cap_record_renews(record))))
        return text_refuse(why,
                           "the pool has no cap to renew; add one, as with --quota 50GB/month");
    if (terms->period == RENEWS_NEVER &&
        !renewal_suits(terms->reset, (enum renewal_period)record->renewal.period, why))
        return false;
    cap_record_set_terms(record, terms, zone, utc_s);
    if (change->has_used)
        cap_record_set_used(record, change->used, zone);
    if (terms->has_limit || terms->reset.period != RENEWS_NEVER || terms->has_direction ||
        terms->has_device)
        record->is_pinned = record->limit > 0;
    return true;
}

static bool change_cap(struct quota_edit change, const struct shared_pool *pool, struct text *why)
{
    struct shared_page *page = pool_is_running(pool) ? pool->page : NULL;
    struct store store;
    if (pool->page->header.unnamed)
        return text_refuse(why, "a quota that renews is stored under a pool's name, and this job "
                                "was started without --pool");
    int fault = caps_find_store(pool->name, NULL, &store);
    if (fault != 0 && !pool_has(&pool->page->pool_state, FEATURE_CAP))
        return store_refuse(&store, CAP_SUFFIX, fault, why);
    if (!shared_cap_change(page, &store, environ, clock_now_ns(), decide, &change, why))
        return false;
    if (page != NULL)
        cap_start_saver(pool);
    return true;
}

bool quota_edit_apply(const struct quota_edit *change, const struct shared_pool *pool,
                      struct text *why)
{
    if (quota_edit_is_for_cap(change, pool))
        return change_cap(*change, pool, why);
    const struct cap_terms *terms = &change->terms;
    struct pool_state *state = &pool->page->pool_state;
    uint64_t limit = terms->has_limit ? terms->limit : LOAD_RELAXED(&state->quota.limit);
    if (!is_given(change))
        return true;
    if (limit == 0 && !terms->has_limit)
        return text_refuse(why, "the pool has no quota; add one, as with --quota 50GB/month");
    if (terms->has_direction)
        state->quota_scope.skipped = terms->scope.skipped;
    if (terms->has_device)
        memcpy(state->quota_scope.device, terms->scope.device, sizeof terms->scope.device);
    quota_change(&state->quota, limit,
                 change->has_used ? (int64_t)(change->used - LOAD_RELAXED(&state->quota.spent)) : 0,
                 clock_now_ns());
    shared_announce_quota(pool->page);
    return true;
}
