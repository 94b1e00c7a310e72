// Holds a job's sockets against the kernel's own byte counts, to find traffic that passes the shim
// by a route that nobody thought of. The auditor is a process of its own, and no child of the
// command's.
#ifndef CLI_AUDIT_AUDIT_H
#define CLI_AUDIT_AUDIT_H

#include "core/shared/membership.h"

// In the process that is about to become the command, whose words are `argv`, at the end of the
// launcher's own. The auditor ends with it. Where there can be none, this does nothing.
void audit_start(const struct memberships *memberships, const struct membership *own,
                 char *const *argv);

#endif
