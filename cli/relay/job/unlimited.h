// Traffic that the relay cannot limit. Each kind is reported once.
#ifndef CLI_RELAY_JOB_UNLIMITED_H
#define CLI_RELAY_JOB_UNLIMITED_H

#include "cli/relay/trap/notification.h"

enum escape {
    ESCAPE_UDP,
    ESCAPE_UDP_SPLICE,
    ESCAPE_UDP_UNDELAYED,
    ESCAPE_UDP_NESTED,
    ESCAPE_PROTOCOL,
    ESCAPE_INHERITED,
    ESCAPE_IO_URING,
    ESCAPE_HIDDEN,
    ESCAPE_NAMESPACE,
};

// `thread` is 0 for the program that the attended step is about to run.
void unlimited_report(enum escape escape, pid_t thread);

bool unlimited_is_reported(enum escape escape);

#endif
