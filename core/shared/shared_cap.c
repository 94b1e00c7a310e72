#include "core/shared/shared_cap.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#include "core/base/environment.h"
#include "core/os/zone_load.h"

static int64_t utc_now_s(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec;
}

bool shared_cap_store(const struct shared_page *page, struct store *store)
{
    const struct cap *cap = &page->pool_state.cap;
    if (!pool_has(&page->pool_state, FEATURE_CAP))
        return false;
    memcpy(store->directory, cap->directory, sizeof store->directory);
    store->directory[sizeof store->directory - 1] = '\0';
    struct span name = {cap->name, strnlen(cap->name, sizeof cap->name)};
    return store->directory[0] == '/' && parse_pool_name(name, store->name, TEXT_UNHEARD);
}

static void tie(struct shared_page *page, const struct store *store, const struct zone *zone)
{
    struct cap *cap = &page->pool_state.cap;
    cap->zone = *zone;
    memcpy(cap->name, store->name, sizeof store->name);
    memcpy(cap->directory, store->directory, sizeof cap->directory);
    pool_require(&page->pool_state, FEATURE_CAP);
}

// One save, from the lock to the unlock.
struct saving {
    struct shared_page *page; // or NULL
    struct store *store;
    const struct zone *zone;
    int64_t now_ns;
    cap_decider *decide; // or NULL
    void *context;
    struct text *why;
};

static int save_locked(const struct saving *saving)
{
    struct shared_page *page = saving->page;
    struct cap_record record = {0};
    if (saving->decide == NULL && !shared_has_cap(page))
        return 0; // any longer
    int fault = store_read_cap(saving->store, &record);
    if (fault != 0 && fault != ENOENT)
        return fault;
    int64_t utc_s = utc_now_s();
    uint64_t merged = 0;
    if (page != NULL)
        merged = cap_merge_into(&page->pool_state.cap, &page->pool_state.quota, &record,
                                saving->zone, utc_s);
    else if (fault == 0)
        cap_record_renew(&record, saving->zone, utc_s);
    if (saving->decide != NULL &&
        !saving->decide(&record, saving->zone, utc_s, saving->context, saving->why))
        return STORE_REFUSED;
    // A quota that did not renew hands its count on.
    if (page != NULL && !pool_has(&page->pool_state, FEATURE_CAP))
        record.used = (int64_t)min_u64((uint64_t)record.used + min_u64(merged, QUOTA_MAX_BYTES),
                                       QUOTA_MAX_BYTES);
    fault = store_write_cap(saving->store, &record);
    if (fault != 0 || page == NULL)
        return fault;
    page->pool_state.quota_scope = record.scope;
    cap_adopt(&page->pool_state.cap, &page->pool_state.quota, &record, merged, saving->now_ns);
    if (saving->decide != NULL && !pool_has(&page->pool_state, FEATURE_CAP))
        tie(page, saving->store, saving->zone);
    return 0;
}

static int save(const struct saving *saving, int patience_ms)
{
    int saved_errno = errno;
    int fault = store_lock(saving->store, patience_ms);
    if (fault == 0) {
        fault = save_locked(saving);
        store_unlock(saving->store);
    }
    if (fault == 0 && saving->page != NULL) {
        struct cap *cap = &saving->page->pool_state.cap;
        STORE_RELAXED(&cap->tended_ns, saving->now_ns);
        STORE_RELAXED(&cap->fault, 0);
        STORE_RELAXED(&cap->fault_said, 0);
    }
    errno = saved_errno;
    return fault;
}

// A member that has become another user can write to the page, so no file is made in a directory
// on the page's word alone.
bool shared_cap_change(struct shared_page *page, struct store *store, char *const *envp,
                       int64_t now_ns, cap_decider *decide, void *context, struct text *why)
{
    struct zone zone;
    struct store tied;
    bool is_elsewhere = page != NULL && shared_cap_store(page, &tied) &&
                        strcmp(tied.directory, store->directory) != 0;
    if (is_elsewhere)
        memcpy(store->directory, tied.directory, sizeof store->directory);
    zone_load(&zone, environment_get(envp, "TZ"), environment_get(envp, "TZDIR"), utc_now_s());
    int fault = is_elsewhere ? 0 : store_prepare(store);
    if (fault == 0)
        fault = save(&(struct saving){page, store, &zone, now_ns, decide, context, why},
                     CAP_PATIENCE_MS);
    if (fault == 0 && page != NULL)
        shared_announce_quota(page);
    return fault == 0 || (fault != STORE_REFUSED && store_refuse(store, CAP_SUFFIX, fault, why));
}

bool shared_has_cap(const struct shared_page *page)
{
    struct cap_record record;
    return pool_has(&page->pool_state, FEATURE_CAP) && cap_read(&page->pool_state.cap, &record);
}

bool shared_cap_has_news(const struct shared_page *page)
{
    return pool_has(&page->pool_state, FEATURE_CAP) &&
           cap_has_news(&page->pool_state.cap, &page->pool_state.quota);
}

bool shared_cap_save(struct shared_page *page, int patience_ms, int64_t now_ns)
{
    struct store store;
    if (!shared_cap_store(page, &store))
        return true;
    struct saving saving = {
        .page = page, .store = &store, .zone = &page->pool_state.cap.zone, .now_ns = now_ns};
    int fault = save(&saving, patience_ms);
    // One that did not wait has only met another writer.
    if (fault != 0 && (fault != STORE_LOCKED || patience_ms > 0))
        STORE_RELAXED(&page->pool_state.cap.fault, fault);
    return fault == 0;
}

// Of those who find it due, the one that moves the time on does it.
void shared_cap_save_if_older(struct shared_page *page, int64_t age_ns, int patience_ms,
                              int64_t now_ns)
{
    struct cap *cap = &page->pool_state.cap;
    int64_t tended_ns = LOAD_RELAXED(&cap->tended_ns);
    bool is_recent = tended_ns > now_ns - age_ns && tended_ns < now_ns + CAP_OVERDUE_NS;
    if (!is_recent && atomic_compare_exchange_strong(&cap->tended_ns, &tended_ns, now_ns) &&
        cap_needs_saving(cap, &page->pool_state.quota, utc_now_s()))
        shared_cap_save(page, patience_ms, now_ns);
}

void shared_cap_report(struct shared_page *page, const char *name)
{
    struct cap *cap = &page->pool_state.cap;
    struct store store;
    cap_warn_if_nearly_spent(cap, &page->pool_state.quota, name);
    int fault = LOAD_RELAXED(&cap->fault);
    if (fault == 0 || fault == LOAD_RELAXED(&cap->fault_said) ||
        atomic_exchange(&cap->fault_said, fault) == fault || !shared_cap_store(page, &store))
        return;
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "the cap still holds, but its count is not being stored: ");
    store_refuse(&store, CAP_SUFFIX, fault, &text);
    log_line(LEVEL_ERROR, buffer);
}
