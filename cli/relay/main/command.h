// The command, where the relay is its parent: see parent.h. In a relay that stands apart there is
// none, and these do nothing.
#ifndef CLI_RELAY_MAIN_COMMAND_H
#define CLI_RELAY_MAIN_COMMAND_H

#include "cli/relay/main/relay.h"
#include "cli/relay/trap/notification.h"

#define OWN_FAILURE (EXIT_BAD_SETTING << 8) // as waitpid gives it

// The relay's end of its channel to the launcher, until that has gone or been released; or -1.
extern int to_launcher;

// Forks the command's process, which waits at `gate`. False after telling the launcher why.
bool command_prepare(const struct relay_job *job, bool is_relayed, int *gate);

// Once the relay has a loop, or else with `failure`. It takes over `gate`. Unless it returns true,
// it has told the launcher why and reaped the process.
bool command_start(int gate, const char *failure);

// Takes each status that waitpid gives, and then whether the relay has any child left.
void command_note_status(pid_t process, int status);
void command_note_children(bool has_any);

bool command_has_descendants(void);

// Handles PR_SET_PDEATHSIG.
int command_serve_death_signal(const struct notification *notification);

// After each turn of the loop: lets the launcher end if it has nothing left to wait for.
void command_advance(void);

// As the relay ends.
void command_finish(void);

#endif
