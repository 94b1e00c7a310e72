// A command.
#ifndef CLI_CTL_MAIN_H
#define CLI_CTL_MAIN_H

#include "cli/ctl/common.h"

// Returns the exit status.
int command_run_step(const struct options *options);

#endif
