// The launcher's caller watches and stops the launcher, so it and the command stop together.
#ifndef CLI_RELAY_MAIN_STOPS_H
#define CLI_RELAY_MAIN_STOPS_H

#include <sys/types.h>

// `channel` points to the end that leads to the launcher, which may become -1.
void stops_open(pid_t launcher, pid_t command, const int *channel);

// Takes each status of the command's, after any note that the launcher gets about it.
void stops_follow(int status);

#endif
