// The command set.
#ifndef CLI_CTL_SET_H
#define CLI_CTL_SET_H

#include "cli/ctl/common.h"

// Returns the exit status.
int command_set(const struct options *options);

#endif
