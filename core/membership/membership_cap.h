// What a member does about its pools' caps. For membership*.c.
#ifndef CORE_MEMBERSHIP_MEMBERSHIP_CAP_H
#define CORE_MEMBERSHIP_MEMBERSHIP_CAP_H

#include "core/membership/membership.h"
#include "core/os/store.h"

// Whether a cap that is on is stored there, or may be. `fault` is that of store_find.
bool cap_may_be_stored(const struct store *store, int fault);

// As a job starts in a named pool: gives the pool the cap that is stored under its name, or the one
// that `settings` ask for. False if that cap could not be kept.
bool membership_take_cap(const struct membership *membership, const struct settings *settings,
                         struct store *store, int fault, char *const *envp, struct text *why);

// Likewise for a job that names the pool of a launcher around it.
bool membership_add_cap(const struct membership *membership, const struct settings *settings,
                        char *const *envp, struct text *why);

// Likewise for a pool that a descendant has made anew, with `limits`, because its file was deleted.
bool membership_resume_cap(const struct membership *membership, struct settings *limits,
                           char *const *envp, struct text *why);

// After each call that a quota counts. `context` is the memberships.
void memberships_tend_caps(void *context, uint64_t used);

// Before the process leaves its pools.
void memberships_save_caps(const struct memberships *memberships);

#endif
