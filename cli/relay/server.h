// The relay process.
#ifndef CLI_RELAY_SERVER_H
#define CLI_RELAY_SERVER_H

#include <sys/wait.h>

#include "cli/relay/command.h"

#define OWN_FAILURE W_EXITCODE(EXIT_BAD_SETTING, 0)

// Called with every signal blocked. `channel` leads to the launcher, its parent.
_Noreturn void server_run(const struct relay_job *job, const struct signal_state *signals,
                          int channel);

#endif
