// The launcher, where it stays for a relayed job:
//
//     launcher            stands in for the command, and ends once the command's data is delivered
//       relay             in a session of its own; stays until the last descendant has ended
//         command         in the launcher's process group, with its terminal and descriptors
#ifndef CLI_RELAY_MAIN_PARENT_H
#define CLI_RELAY_MAIN_PARENT_H

#include "cli/relay/main/admission.h"
#include "cli/relay/main/relay.h"

// Returns as relay_run does, and with the status of exit(125) if the relay has died. It takes over
// `door`, which may be -1.
int parent_run(const struct relay_job *job, int door, bool command_is_relayed,
               struct reply *refusal);

#endif
