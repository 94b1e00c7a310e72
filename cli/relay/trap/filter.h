// The seccomp filter: which system calls stop and go to the relay.
#ifndef CLI_RELAY_TRAP_FILTER_H
#define CLI_RELAY_TRAP_FILTER_H

// Puts the calling process and all that it starts under the filter, for good. Returns the
// descriptor on which their calls arrive, or -1 with errno set.
int filter_install(void);

#endif
