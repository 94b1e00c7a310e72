// The process that saves a pool's cap for as long as the pool has members. It is none itself.
#ifndef CORE_MEMBERSHIP_CAP_SAVER_H
#define CORE_MEMBERSHIP_CAP_SAVER_H

#include "core/membership/membership.h"

// Starts one for each pool that has a cap and no saver. Call it as a program starts: the saver is a
// copy of this process, and must map no pool but those in `memberships`. `argv` is as for
// helper_leave_job. Where there can be no saver, this does nothing.
void cap_savers_start(const struct memberships *memberships, char *const *argv);

#endif
