// Follows the machine's TCP connections, and adds what each moves to its consumer.
#ifndef CLI_TRAFFIC_CONNECTIONS_H
#define CLI_TRAFFIC_CONNECTIONS_H

#include "cli/traffic/kernel_counts.h"

// Since the first look.
struct connection_totals {
    uint64_t assigned[DIRECTIONS]; // bytes that have a consumer
    uint64_t missed[DIRECTIONS];   // of connections that came and went between two looks
    uint64_t segments[DIRECTIONS];
};

// Looks at every socket. False with errno set.
bool connections_look(void);

void connections_note_end(const struct tcp_socket *socket);

const struct connection_totals *connections_totals(void);

#endif
