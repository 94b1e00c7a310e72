// Caps, which bwthrottlectl shows and changes whether or not their pools are running.
#ifndef CLI_CTL_MODEL_CAPS_H
#define CLI_CTL_MODEL_CAPS_H

#include "cli/ctl/base/options.h"
#include "core/os/store.h"
#include "core/shared/shared.h"

// For --state-dir, which may be NULL.
void caps_choose_directory(const char *typed);

// Where this pool's cap is or would be. `page` may be NULL. Returns 0 or a fault.
int caps_find_store(const char *name, const struct shared_page *page, struct store *store);

struct cap_view {
    bool is_on;
    bool renews;              // it is on, and not the quota of a kept pool
    struct cap_record record; // as of now: renewed, and with what the pool has not saved yet
    struct cap_forecast forecast;
    struct quota quota;       // with the same figures
    char fault[LOG_LINE_MAX]; // "" unless the file is of no use
};

void cap_view_read(struct cap_view *view, const struct shared_pool *pool);

// A pool that is not running, for the sake of its cap: a blank page of this process's own, which
// shared_close takes like any other.
void stored_pool_open(struct shared_pool *pool, const char *name);
bool pool_is_running(const struct shared_pool *pool);

// Likewise, but SHARED_MISSING without a cap, and SHARED_REFUSED if its file is of no use.
enum shared_result stored_pool_find(struct shared_pool *pool, const char *name, struct text *why);

void each_stored_name(void (*visit)(const char *name, void *context), void *context);

// cap_change.c

// All zeros changes nothing.
struct quota_edit {
    bool has_used;
    uint64_t used;
    struct cap_terms terms;
};

// For a pool that has other members, and has just got a cap.
void cap_start_saver(const struct shared_pool *pool);

bool quota_edit_parse(struct quota_edit *change, const struct options *options,
                      const struct settings *typed, struct text *why);

// Whether it is for the cap of this pool, and not for a quota that ends with the pool.
bool quota_edit_is_for_cap(const struct quota_edit *change, const struct shared_pool *pool);
bool quota_edit_apply(const struct quota_edit *change, const struct shared_pool *pool,
                      struct text *why);

#endif
