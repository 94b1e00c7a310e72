// For calls that libc makes inside itself, where no hook can make them again.
#ifndef CLI_RESTART_INTERRUPTIONS_H
#define CLI_RESTART_INTERRUPTIONS_H

#include <signal.h>
#include <stdbool.h>

// Blocks each signal whose handler lacks SA_RESTART. False if there is none. `before` may be NULL.
bool interruptions_block(sigset_t *before);

// The program is putting itself under a filter, which may kill it for the calls that this takes.
void interruptions_note_sandbox(void);

#endif
