// The command fleet.
#ifndef CLI_CTL_FLEET_H
#define CLI_CTL_FLEET_H

#include "cli/ctl/base/common.h"

// Returns the exit status.
int command_fleet(const struct options *options);

#endif
