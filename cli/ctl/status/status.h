// The commands that list pools and show one.
#ifndef CLI_CTL_STATUS_STATUS_H
#define CLI_CTL_STATUS_STATUS_H

#include "cli/ctl/base/common.h"

// Returns the exit status.
int command_list(const struct options *options);
int command_status(const struct options *options);

#endif
