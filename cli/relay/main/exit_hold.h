// Keeps a step's leader from ending until what the step has written is delivered. A script's next
// line counts on that, and a container or a service ends with its main process, relay and all.
//
// The filter stops exit_group. If bytes are on their way, the relay stops the leader's threads by a
// trace and closes its connections, so that to its peers the program has ended. Its parent learns
// of the end once they have all.
#ifndef CLI_RELAY_MAIN_EXIT_HOLD_H
#define CLI_RELAY_MAIN_EXIT_HOLD_H

#include "cli/relay/job/step.h"

// `settle` is called as a step has delivered all, just before its leader may end.
void exit_holds_open(void (*settle)(struct step *step));

// Handles the leader's exit_group.
int exit_hold_serve(struct step *step, const struct notification *notification);

// The leader has ended, perhaps by a signal.
void exit_hold_note_end(struct step *step);

// After each turn of the loop.
void exit_holds_advance(void);

bool exit_holds_are_over(void);

#endif
