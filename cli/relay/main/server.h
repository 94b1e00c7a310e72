// The relay process. Each of these is called with every signal blocked. `door` is the socket of the
// job's door, or -1.
#ifndef CLI_RELAY_MAIN_SERVER_H
#define CLI_RELAY_MAIN_SERVER_H

#include "cli/relay/main/relay.h"

// `first_step` is a socket that leads to the process `starter`, or -1.
_Noreturn void server_run_apart(const struct relay_job *job, int door, int first_step,
                                pid_t starter);

// As the command's parent. `channel` leads to the launcher, its own.
_Noreturn void server_run_as_parent(const struct relay_job *job, int door, int channel,
                                    bool command_is_relayed);

#endif
