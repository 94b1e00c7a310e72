// Some programs show only at load that the shim cannot limit them.
#ifndef SHIM_PROCESS_LATE_HANDOVER_H
#define SHIM_PROCESS_LATE_HANDOVER_H

// Starts this program afresh under a relay, if it needs one and one is possible. Otherwise it
// returns.
void hand_over_self(char **argv);

#endif
