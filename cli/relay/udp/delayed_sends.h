// Datagrams that a program sends over a slow network. The relay copies each one and answers the
// call. When its time has come, it sends it through the program's own socket.
//
// A datagram that has arrived makes its socket readable, and nothing can hide that. So the delay of
// both directions is spent here, on the way out.
#ifndef CLI_RELAY_UDP_DELAYED_SENDS_H
#define CLI_RELAY_UDP_DELAYED_SENDS_H

#include "cli/relay/udp/udp_socket.h"

// Whether a send has to wait for memory.
bool post_is_full(const struct account *account);

// For a send of `batch` that is paid for. Returns what its handler is to return.
int post_send(struct notification *notification, struct account *account, int flags,
              const struct batch *batch);

// The latest send did not hear its answer, and will come again.
void post_take_back(struct account *account);

// Whether datagrams are on their way. The account has to outlive them.
bool post_is_busy(const struct account *account);

void post_close(struct account *account);

#endif
