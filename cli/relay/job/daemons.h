// Work that a program hands to a daemon outside the job: see core/exec/daemon.h.
#ifndef CLI_RELAY_JOB_DAEMONS_H
#define CLI_RELAY_JOB_DAEMONS_H

#include "cli/relay/trap/notification.h"
#include "core/membership/membership.h"

void daemons_open(const struct memberships *memberships);

// Handles connect on a socket that is not for the network.
int daemons_serve_connect(struct notification *notification);

#endif
