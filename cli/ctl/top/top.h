// The command top.
#ifndef CLI_CTL_TOP_TOP_H
#define CLI_CTL_TOP_TOP_H

#include "cli/ctl/base/common.h"

// Returns the exit status.
int command_top(const struct options *options);

#endif
