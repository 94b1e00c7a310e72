// The steps of joining a pool. For membership*.c alone.
#ifndef CORE_MEMBERSHIP_MEMBERSHIP_JOIN_H
#define CORE_MEMBERSHIP_MEMBERSHIP_JOIN_H

#include "core/membership/membership.h"

void memberships_need_home(struct memberships *memberships, char *const *envp);

// Joins the pool that the membership's reference leads to, or else a surrogate with the limits of
// that reference and of `lists`. The job has the exceptions in `lists` either way.
bool membership_follow_ref(const struct memberships *memberships, struct membership *membership,
                           const struct policy_text *lists, char *const *envp, struct text *why);

// Starts a job with the terms and the exceptions of `job`, as the next membership. NULL is failure.
struct membership *memberships_start_job(struct memberships *memberships, const char *name,
                                         const struct settings *job, struct shared_joiner joiner,
                                         struct text *why);

// `outer` is NULL unless the pool is for a job's own limits.
struct membership *memberships_start_unnamed(struct memberships *memberships,
                                             const struct settings *settings, const char *outer,
                                             struct text *why);

// The reference is left without a job.
void membership_set_terms(struct membership *membership, const struct job_terms *terms);

// Exceptions free only the job that gave them. `except` may be NULL.
bool membership_take_policy(struct membership *membership, const char *except, struct text *why);

#endif
