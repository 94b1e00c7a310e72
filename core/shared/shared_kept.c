#include "core/shared/shared_kept.h"

#include <errno.h>
#include <string.h>

#include "core/shared/shared_cap.h"
#include "core/throttle/main_rate.h"

void kept_limits_apply(const struct kept_limits *limits, struct shared_page *page)
{
    struct pool_state *pool_state = &page->pool_state;
    struct network_state network = {.flags = (uint32_t)limits->network_flags,
                                    .preset = (uint32_t)limits->preset,
                                    .latency_ns = limits->latency_ns,
                                    .jitter_ns = limits->jitter_ns,
                                    .seed = limits->seed,
                                    .loss_billionths = (uint32_t)limits->loss_billionths,
                                    .loss_down_billionths = (uint32_t)limits->loss_down_billionths,
                                    .lean_ns = (int64_t)limits->lean_ns,
                                    .fault = limits->fault,
                                    .spared_billionths = (uint32_t)limits->spared_billionths};
    if (limits->network_flags != 0 || limits->spared_billionths != 0) {
        memcpy(&pool_state->network, &network, sizeof network);
        pool_require(pool_state, FEATURE_LINK);
    }
    if (auto_bounds_are_given(&limits->auto_bounds))
        main_rate_set_bounds(pool_state, &limits->auto_bounds);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        rate_source_set_burst(&pool_state->main[direction], limits->burst);
        rate_source_set_burst(&pool_state->quota.after[direction], limits->burst);
        main_rate_set(pool_state, direction, limits->rate[direction], 0);
        rate_source_set_paused(&pool_state->main[direction], limits->is_paused != 0, 0);
        for (int limit = 0; limit < SOCKET_LIMITS; limit++)
            STORE_RELAXED(&pool_state->board.rate[limit][direction],
                          limits->socket_rate[limit][direction]);
    }
}

static struct kept_limits limits_of(const struct shared_page *page)
{
    const struct rate_source *main = page->pool_state.main;
    const struct network_state *network = &page->pool_state.network;
    struct kept_limits limits = {
        .burst = rate_source_burst(&main[UP]),
        .auto_bounds = main_rate_bounds(&page->pool_state),
        .is_paused = LOAD_RELAXED(&main[UP].paused) != 0,
        .network_flags = LOAD_RELAXED(&network->flags) & ~NETWORK_HAS_RULES,
        .preset = LOAD_RELAXED(&network->preset),
        .latency_ns = LOAD_RELAXED(&network->latency_ns),
        .jitter_ns = LOAD_RELAXED(&network->jitter_ns),
        .loss_billionths = LOAD_RELAXED(&network->loss_billionths),
        .seed = LOAD_RELAXED(&network->seed),
        .loss_down_billionths = LOAD_RELAXED(&network->loss_down_billionths),
        .lean_ns = (uint64_t)LOAD_RELAXED(&network->lean_ns),
        .fault = LOAD_RELAXED(&network->fault),
        .spared_billionths = LOAD_RELAXED(&network->spared_billionths)};
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        limits.rate[direction] =
            main_rate_as_set(&page->pool_state, direction, LOAD_RELAXED(&main[direction].rate));
        for (int limit = 0; limit < SOCKET_LIMITS; limit++)
            limits.socket_rate[limit][direction] =
                atomic_load(&page->pool_state.board.rate[limit][direction]);
    }
    return limits;
}

bool shared_kept_load(const struct store *store, struct kept_limits *limits,
                      struct shared_joiner *joiner, struct text *why)
{
    if (!store_may_have(store, KEPT_SUFFIX))
        return true;
    int fault = store_read_kept(store, limits);
    if (fault != 0)
        return fault == ENOENT || store_refuse(store, KEPT_SUFFIX, fault, why);
    joiner->kept = limits;
    joiner->state = STATES_OF_KEEPING;
    return true;
}

// Saving adds the pool's count to a record that is new to it.
static bool make_cap(struct cap_record *record, const struct zone *zone, int64_t utc_s,
                     void *context, struct text *why)
{
    (void)why;
    const struct shared_page *page = context;
    const struct quota *quota = &page->pool_state.quota;
    if (record->limit > 0)
        return true;
    *record =
        (struct cap_record){.is_pinned = 1, .scope = pool_state_quota_scope(&page->pool_state)};
    if (pool_has(&page->pool_state, FEATURE_CAP))
        record->used = (int64_t)min_u64(LOAD_RELAXED(&quota->spent), QUOTA_MAX_BYTES);
    cap_record_set_terms(
        record, &(struct cap_terms){.has_limit = true, .limit = LOAD_RELAXED(&quota->limit)}, zone,
        utc_s);
    return true;
}

// The limits are read under the lock, so that of two changes the later is stored last.
static int save_locked(const struct shared_pool *pool, const struct store *store, bool keeps_rate)
{
    struct kept_limits limits = limits_of(pool->page);
    struct kept_limits before;
    if (!shared_state_has(pool, STATE_KEPT))
        return 0;
    if (keeps_rate && store_read_kept(store, &before) == 0)
        memcpy(limits.rate, before.rate, sizeof limits.rate);
    int fault = store_write_kept(store, &limits);
    if (fault == 0)
        atomic_fetch_or(&pool->page->header.state, STATE_STORED);
    return fault;
}

bool shared_kept_save(const struct shared_pool *pool, struct store *store, bool keeps_rate,
                      char *const *envp, struct text *why)
{
    int fault = store->directory[0] != '\0' ? store_prepare(store) : ENOENT;
    if (fault == 0 && (fault = store_lock(store, CAP_PATIENCE_MS)) == 0) {
        fault = save_locked(pool, store, keeps_rate);
        store_unlock(store);
    }
    if (fault != 0)
        return store_refuse(store, KEPT_SUFFIX, fault, why);
    return !quota_is_set(&pool->page->pool_state.quota) || shared_has_cap(pool->page) ||
           shared_cap_change(pool->page, store, envp, pool->home.now_ns(), make_cap, pool->page,
                             why);
}

static int forget_locked(const struct shared_pool *pool, const struct store *store)
{
    struct cap_record record;
    if (pool != NULL)
        atomic_fetch_and(&pool->page->header.state, ~(STATE_KEPT | STATE_STORED));
    if (store_read_cap(store, &record) == 0 && !cap_record_renews(&record)) {
        if (pool != NULL)
            cap_untie(&pool->page->pool_state.cap);
        store_delete(store, CAP_SUFFIX);
    }
    return store_delete(store, KEPT_SUFFIX);
}

bool shared_kept_forget(const struct shared_pool *pool, struct store *store, struct text *why)
{
    if (!store_may_have(store, KEPT_SUFFIX))
        return true;
    int fault = store_prepare(store);
    if (fault == 0 && (fault = store_lock(store, CAP_PATIENCE_MS)) == 0) {
        fault = forget_locked(pool, store);
        store_unlock(store);
    }
    return fault == 0 || fault == ENOENT || store_refuse(store, KEPT_SUFFIX, fault, why);
}
