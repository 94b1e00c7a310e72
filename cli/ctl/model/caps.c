#include "cli/ctl/model/caps.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cli/ctl/base/common.h"
#include "cli/ctl/base/user.h"
#include "cli/sys/clock.h"
#include "core/base/arena.h"
#include "core/exec/preload.h"
#include "core/membership/cap_saver.h"
#include "core/os/settings_load.h"
#include "core/os/zone_load.h"
#include "core/shared/shared_cap.h"

static struct settings settings;

void caps_choose_directory(const char *typed)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct raw_settings raw = {.home = getenv("HOME")};
    raw.variable[SETTING_STATE_DIR] = getenv(setting_table[SETTING_STATE_DIR].variable);
    raw.flag[SETTING_STATE_DIR] = typed;
    if (!settings_load(&settings, &raw, &why))
        exit(complain(EXIT_USAGE, buffer));
}

int caps_find_store(const char *name, const struct shared_page *page, struct store *store)
{
    if (page != NULL && shared_cap_store(page, store))
        return 0;
    return store_find(store, name, settings.state_dir,
                      user_chosen() != NULL ? NULL : getenv("HOME"));
}

// A file that is missing, or out of sight under another user's HOME, is no fault.
static int read_stored(const struct shared_pool *pool, struct store *store,
                       struct cap_record *record)
{
    int fault = caps_find_store(pool->name, pool->page, store);
    if (fault == 0)
        fault = store_read_cap(store, record);
    if (fault != 0)
        *record = (struct cap_record){0};
    return fault != 0 && store_may_have(store, CAP_SUFFIX) ? fault : 0;
}

static void renew_by_clock(struct cap_view *view)
{
    struct zone zone;
    int64_t utc_s = clock_wall_ns() / NS_PER_S;
    zone_load(&zone, getenv("TZ"), getenv("TZDIR"), utc_s);
    cap_record_renew(&view->record, &zone, utc_s);
    if (view->renews)
        view->forecast = cap_record_forecast(&view->record, utc_s);
    STORE_RELAXED(&view->quota.limit, (uint64_t)view->record.limit);
    STORE_RELAXED(&view->quota.spent, (uint64_t)view->record.used);
}

// The file may be ahead of the pool, where another pool of this name has counted since.
void cap_view_read(struct cap_view *view, const struct shared_pool *pool)
{
    const struct shared_page *page = pool->page;
    struct store store;
    struct cap_record current;
    memset(view, 0, sizeof *view);
    if (page->header.unnamed)
        return;
    int fault = read_stored(pool, &store, &view->record);
    if (pool_has(&page->pool_state, FEATURE_CAP) &&
        cap_read_current(&page->pool_state.cap, &page->pool_state.quota, &current)) {
        if (current.since_utc_s == view->record.since_utc_s)
            current.used = max_i64(current.used, view->record.used);
        if (current.since_utc_s >= view->record.since_utc_s)
            view->record = current;
        fault = fault != 0 ? fault : LOAD_RELAXED(&page->pool_state.cap.fault);
    }
    struct text why = text_in(view->fault, sizeof view->fault);
    if (fault != 0)
        store_refuse(&store, CAP_SUFFIX, fault, &why);
    view->is_on = view->record.limit > 0;
    view->renews = view->is_on && cap_record_renews(&view->record);
    if (view->is_on)
        renew_by_clock(view);
}

void stored_pool_open(struct shared_pool *pool, const char *name)
{
    // No file has an inode like this one, and top tells its rows apart by it.
    *pool = (struct shared_pool){.page = arena_map(sizeof *pool->page),
                                 .inode = ~(uint64_t)span_hash(span_of(name)),
                                 .home = *ctl_home()};
    if (pool->page == NULL)
        err(EXIT_FAILURE, NULL);
    struct text text = text_in(pool->name, sizeof pool->name);
    text_add(&text, name);
}

bool pool_is_running(const struct shared_pool *pool)
{
    return pool->page->header.version != 0;
}

enum shared_result stored_pool_find(struct shared_pool *pool, const char *name, struct text *why)
{
    static struct cap_view view;
    stored_pool_open(pool, name);
    cap_view_read(&view, pool);
    if (view.is_on)
        return SHARED_FOUND;
    shared_close(pool);
    text_add(why, view.fault);
    return view.fault[0] != '\0' ? SHARED_REFUSED : SHARED_MISSING;
}

void each_stored_name(void (*visit)(const char *name, void *context), void *context)
{
    struct store store;
    DIR *directory = caps_find_store("", NULL, &store) == 0 ? opendir(store.directory) : NULL;
    if (directory == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        struct span name = span_of(entry->d_name);
        if ((span_take_suffix(&name, CAP_SUFFIX) || span_take_suffix(&name, KEPT_SUFFIX)) &&
            parse_pool_name(name, store.name, TEXT_UNHEARD))
            visit(store.name, context);
    }
    closedir(directory);
}

// With a shim in this process, the saver would be a member of the shim's pools.
void cap_start_saver(const struct shared_pool *pool)
{
    static struct memberships memberships = {.now_ns = clock_now_ns, .count = 1};
    memberships.entries[0].pool = *pool;
    if (preload_count_shims(getenv("LD_PRELOAD"), NULL) == 0 && shared_has_other_members(pool))
        cap_savers_start(&memberships, (char *[]){program_invocation_name, NULL});
}
