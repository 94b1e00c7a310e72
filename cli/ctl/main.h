// The commands as steps of a scenario.
#ifndef CLI_CTL_MAIN_H
#define CLI_CTL_MAIN_H

#include "cli/ctl/base/common.h"

// Changes nothing.
bool command_check_step(const struct options *options, struct text *why);

// Returns the exit status.
int command_run_step(const struct options *options);

#endif
