// The descriptor numbers that the filter watches, and how a socket gets one.
#ifndef CLI_RELAY_TRAP_WATCHED_NUMBERS_H
#define CLI_RELAY_TRAP_WATCHED_NUMBERS_H

#include "cli/relay/trap/notification.h"

// Any other file that comes to have such a number pays for a stop at each call, so they are few
// and far out. A relay inside a relay counts on their being the same.
enum {
    RANGE_LOW, // within reach of select, and of the usual limit of 1,024
    RANGE_HIGH,
    RANGES,
};

struct number_range {
    int first;
    int count;
};

extern const struct number_range watched_ranges[RANGES];

bool number_is_watched(int fd);

enum number_use {
    NUMBER_FREE,
    NUMBER_SOCKET,
    NUMBER_OTHER,
    NUMBER_HIDDEN, // the thread will not say
};

// It touches no file. Closing a copy of one could wait for a server that waits for the relay.
enum number_use number_use(pid_t thread, int fd);

// Answers the call with a copy of `socket` at a watched number of at least `least`. False if the
// thread has none to spare, and the call is then still to be answered.
bool watched_numbers_give(const struct notification *notification, int socket, int least,
                          bool close_on_exec);

#endif
