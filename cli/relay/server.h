// The relay process.
#ifndef CLI_RELAY_SERVER_H
#define CLI_RELAY_SERVER_H

#include "cli/relay/command.h"
#include "cli/relay/notification.h"

#define OWN_FAILURE (EXIT_BAD_SETTING << 8) // as waitpid gives it

// Called with every signal blocked. `channel` leads to the launcher, its parent.
_Noreturn void server_run(const struct relay_job *job, int channel);

// Handles PR_SET_PDEATHSIG.
int server_serve_death_signal(const struct notification *notification);

#endif
