// The seccomp filter: which system calls stop and go to the relay.
#ifndef CLI_RELAY_TRAP_FILTER_H
#define CLI_RELAY_TRAP_FILTER_H

#include "core/step/entry.h"

void filter_write(struct step_filter *filter);

#endif
