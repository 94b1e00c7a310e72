#include "cli/ctl/model/kept.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/ctl/base/common.h"
#include "core/membership/membership_cap.h"
#include "core/shared/shared_cap.h"
#include "core/shared/shared_kept.h"

static bool load(const char *name, struct kept_limits *limits, struct shared_joiner *joiner,
                 struct text *why)
{
    struct store store;
    return caps_find_store(name, NULL, &store) != 0 ||
           shared_kept_load(&store, limits, joiner, why);
}

static bool leave_terms(struct cap_record *record, const struct zone *zone, int64_t utc_s,
                        void *context, struct text *why)
{
    (void)zone, (void)utc_s, (void)context, (void)why;
    return record->limit > 0;
}

// For the jobs that are running already, and will come over from a file that was deleted.
static void take_stored_cap(const struct shared_pool *pool)
{
    struct store store;
    if (cap_may_be_stored(&store, caps_find_store(pool->name, NULL, &store)))
        shared_cap_change(pool->page, &store, environ, pool->home.now_ns(), leave_terms, NULL,
                          TEXT_UNHEARD);
}

enum shared_result kept_join_or_create(const char *name, const char *program,
                                       const uint64_t rate[DIRECTIONS], uint64_t state,
                                       struct shared_pool *pool, struct text *why)
{
    static struct settings settings;
    struct kept_limits limits;
    struct shared_joiner joiner = {.program = program, .settings = &settings, .state = state};
    if (!load(name, &limits, &joiner, why))
        return SHARED_REFUSED;
    settings_clear(&settings);
    if (joiner.kept == NULL)
        memcpy(settings.rate, rate, sizeof settings.rate);
    enum shared_result result = shared_join(pool, ctl_home(), name, &joiner, why);
    if (result == SHARED_CREATED)
        take_stored_cap(pool);
    return result == SHARED_CREATED && joiner.kept != NULL ? SHARED_FOUND : result;
}

enum shared_result kept_open(struct shared_pool *pool, const char *name, struct text *why)
{
    struct store store;
    enum shared_result result = shared_open(pool, ctl_home(), name, why);
    if (result == SHARED_FOUND && !shared_state_has(pool, STATE_STORED))
        kept_save(pool, TEXT_UNHEARD); // it may just have been migrated
    if (result != SHARED_MISSING || caps_find_store(name, NULL, &store) != 0 ||
        !store_may_have(&store, KEPT_SUFFIX))
        return result;
    result = kept_join_or_create(name, "bwthrottlectl", (uint64_t[DIRECTIONS]){0}, 0, pool, why);
    if (result == SHARED_REFUSED)
        return result;
    shared_close(pool);
    return shared_open(pool, ctl_home(), name, why);
}

bool kept_adopt(const struct view *view)
{
    const struct shared_pool *pool = view->pool;
    if (!pool_is_running(pool) || shared_state_has(pool, STATE_OF_A_JOB | STATE_PERSISTENT) ||
        pool_kind_of(false, false, view->cap.is_on) != POOL_OF_THE_USER)
        return false;
    atomic_fetch_or(&pool->page->header.state, STATE_PERSISTENT | STATE_KEPT);
    return true;
}

bool kept_save(const struct shared_pool *pool, struct text *why)
{
    static struct board board;
    struct store store;
    if (!shared_state_has(pool, STATE_KEPT))
        return true;
    bool had_cap = shared_has_cap(pool->page);
    int fault = caps_find_store(pool->name, NULL, &store);
    if (fault != 0)
        return store_refuse(&store, KEPT_SUFFIX, fault, why);
    if (!shared_kept_save(pool, &store, board_read(pool, &board), environ, why))
        return false;
    if (!had_cap)
        cap_start_saver(pool);
    return true;
}

int kept_save_or_complain(const struct shared_pool *pool)
{
    char buffer[2 * LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    text_add(&why, "the change holds only until a logout or a reboot: ");
    bool was_stored = shared_state_has(pool, STATE_STORED);
    return kept_save(pool, &why) ? EXIT_SUCCESS
                                 : complain(was_stored ? EXIT_FAILURE : EXIT_SUCCESS, buffer);
}

bool kept_forget(const char *name, const struct shared_pool *pool, struct text *why)
{
    struct store store;
    return caps_find_store(name, NULL, &store) != 0 || shared_kept_forget(pool, &store, why);
}
