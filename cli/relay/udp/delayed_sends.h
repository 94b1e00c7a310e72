// Datagrams that a program sends over a slow network. The relay copies each one and answers the
// call. When its time has come, it sends it through the program's own socket.
//
// A datagram that has arrived makes its socket readable, and nothing can hide that. So the delay of
// both directions is spent here, on the way out.
#ifndef CLI_RELAY_UDP_DELAYED_SENDS_H
#define CLI_RELAY_UDP_DELAYED_SENDS_H

#include "cli/relay/udp/udp_socket.h"

// Whether a send has to wait for memory, or for a trace.
bool delayed_sends_is_full(const struct udp_socket *udp);

// For a send of `batch` that is paid for. Returns what its handler is to return.
int delayed_sends_send(struct notification *notification, struct udp_socket *udp, int flags,
                       const struct batch *batch);

// The latest send did not hear its answer, and will come again.
void delayed_sends_take_back(struct udp_socket *udp);

// Whether datagrams are on their way. The record of their socket has to outlive them.
bool delayed_sends_is_busy(const struct udp_socket *udp);

void delayed_sends_close(struct udp_socket *udp);

#endif
