// Keeps a shared pool's cap and its file in step. Nothing here uses malloc or stdio.
//
// A job saves as it starts and ends. In between that is the saver's work: a process of its own, one
// for each pool, so that no program waits for the disk. Members step in where there is none.
#ifndef CORE_SHARED_SHARED_CAP_H
#define CORE_SHARED_SHARED_CAP_H

#include "core/os/store.h"
#include "core/shared/shared.h"

// The saver lets a count grow this old. Members wait longer, but not the 5 s that are promised.
#define CAP_SAVE_EVERY_NS (2500 * NS_PER_MS)
#define CAP_OVERDUE_NS (4 * NS_PER_S)
#define CAP_PATIENCE_MS 5000

// Decides about the terms, given the record as it is now, which may never have been set. False
// refuses the save, and `why` says why.
typedef bool cap_decider(struct cap_record *record, const struct zone *zone, int64_t utc_s,
                         void *context, struct text *why);

// Saves, with a chance to change the terms, and ties the pool to the store if it was not yet.
// `page` is NULL where no pool is running. `envp` supplies the time zone.
bool shared_cap_change(struct shared_page *page, struct store *store, char *const *envp,
                       int64_t now_ns, cap_decider *decide, void *context, struct text *why);

// The store to which the pool is tied, if any.
bool shared_cap_store(const struct shared_page *page, struct store *store);

// Whether it is tied to one that is switched on.
bool shared_has_cap(const struct shared_page *page);

bool shared_cap_has_news(const struct shared_page *page);

// Saves, and renews the cap if that is due. Members log a failure.
bool shared_cap_save(struct shared_page *page, int patience_ms, int64_t now_ns);

// Likewise if there is need, and nobody has seen to it for `age_ns`.
void shared_cap_save_if_older(struct shared_page *page, int64_t age_ns, int patience_ms,
                              int64_t now_ns);

// Logs what is new: 90%, or a save that failed.
void shared_cap_report(struct shared_page *page, const char *name);

#endif
