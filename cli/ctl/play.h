// The command play.
#ifndef CLI_CTL_PLAY_H
#define CLI_CTL_PLAY_H

#include "cli/ctl/base/common.h"

// Returns the exit status.
int command_play(const struct options *options);

#endif
