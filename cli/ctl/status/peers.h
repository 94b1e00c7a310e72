// The command peers.
#ifndef CLI_CTL_STATUS_PEERS_H
#define CLI_CTL_STATUS_PEERS_H

#include "cli/ctl/base/common.h"

// Returns the exit status.
int command_peers(const struct options *options);

#endif
