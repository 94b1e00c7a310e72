// Kept pools, whose limits outlast a logout and a reboot.
#ifndef CLI_CTL_MODEL_KEPT_H
#define CLI_CTL_MODEL_KEPT_H

#include "cli/ctl/model/view.h"

// Like shared_open, but a kept pool whose file is gone is made again from the store.
enum shared_result kept_open(struct shared_pool *pool, const char *name, struct text *why);

// Joins the pool. One that this creates has what is stored, or else `rate` and `state`.
enum shared_result kept_join_or_create(const char *name, const char *program,
                                       const uint64_t rate[DIRECTIONS], uint64_t state,
                                       struct shared_pool *pool, struct text *why);

// Makes a running pool a kept one, if it is the user's and no job or agent has given it limits.
// True if it was none before.
bool kept_adopt(const struct view *view);

// After a change to a pool: stores it if it is kept. False if the change will not last.
bool kept_save(const struct shared_pool *pool, struct text *why);

// Likewise, and says so if it cannot. Returns the exit status, which is a failure only if the store
// is left with older limits.
int kept_save_or_complain(const struct shared_pool *pool);

// `pool` is NULL where none can be opened.
bool kept_forget(const char *name, const struct shared_pool *pool, struct text *why);

#endif
