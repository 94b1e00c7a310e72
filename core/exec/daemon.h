// Daemons that do a client's network work for it, and so take that work out of the job.
#ifndef CORE_EXEC_DAEMON_H
#define CORE_EXEC_DAEMON_H

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "core/membership/membership.h"

// A launcher's start, in ms since 1970 by the clock that stamps files.
#define JOB_START_VARIABLE SETTING_PREFIX "_STARTED"

// A connect to a Unix socket.
struct daemon_visit {
    const char *program;
    const char *path;       // as the program gave it
    const char *bound_path; // what the listener was bound to, or ""; see daemon_needs_bound_path
    const char *reachable_path; // for this process
};

#define UNIX_PATH_SIZE (sizeof((struct sockaddr_un *)0)->sun_path + 1)

// False unless it is a Unix address with a path.
bool daemon_path_of(const struct sockaddr *address, socklen_t length, char path[UNIX_PATH_SIZE]);

bool daemon_needs_bound_path(const char *program);

// Warns once in the job, if the visit is to such a daemon and that is older than the job.
// `job_start` is that variable's value, or NULL. Async-signal-safe, but it may change errno.
void daemon_warn(const struct daemon_visit *visit, const char *job_start,
                 const struct memberships *memberships);

#endif
