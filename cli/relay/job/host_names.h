// Which names the job has been given addresses for. A program's C library tells of its lookups. For
// a program that has a resolver of its own, the relay reads /etc/hosts and its name server's
// answers (core/os/name_answer.h).
#ifndef CLI_RELAY_JOB_HOST_NAMES_H
#define CLI_RELAY_JOB_HOST_NAMES_H

#include "cli/relay/trap/notification.h"

// Handles NAME_NOTE_FD.
int host_names_serve_note(struct notification *notification);

// Before a peer is looked up in the rules.
void host_names_follow_file(void);

#endif
