// The command traffic.
#ifndef CLI_CTL_STATUS_TRAFFIC_H
#define CLI_CTL_STATUS_TRAFFIC_H

#include "cli/ctl/base/common.h"

// Returns the exit status.
int command_traffic(const struct options *options);

#endif
