// A kept pool and its file in the store. Nothing here uses malloc or stdio.
#ifndef CORE_SHARED_SHARED_KEPT_H
#define CORE_SHARED_SHARED_KEPT_H

#include "core/os/store.h"
#include "core/shared/shared.h"

// For a pool that is being made.
void kept_limits_apply(const struct kept_limits *limits, struct shared_page *page);

// What a new pool of this name gets from the store, into `joiner->kept` and `joiner->state`. False
// if its file is of no use.
bool shared_kept_load(const struct store *store, struct kept_limits *limits,
                      struct shared_joiner *joiner, struct text *why);

// Stores the pool's limits as they are now, and its quota as a cap that never renews. With
// `keeps_rate`, the main limit is a fleet agent's, and the stored one stays.
bool shared_kept_save(const struct shared_pool *pool, struct store *store, bool keeps_rate,
                      char *const *envp, struct text *why);

// Takes both out of the store. A cap that renews stays. `pool` is NULL where none can be opened.
bool shared_kept_forget(const struct shared_pool *pool, struct store *store, struct text *why);

#endif
