// The command set.
#ifndef CLI_CTL_EDIT_SET_H
#define CLI_CTL_EDIT_SET_H

#include "cli/ctl/base/common.h"

// Whether its options can be read.
bool set_check(const struct options *options, struct text *why);

// Returns the exit status.
int command_set(const struct options *options);

#endif
