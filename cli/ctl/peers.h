// The command peers.
#ifndef CLI_CTL_PEERS_H
#define CLI_CTL_PEERS_H

#include "cli/ctl/common.h"

// Returns the exit status.
int command_peers(const struct options *options);

#endif
