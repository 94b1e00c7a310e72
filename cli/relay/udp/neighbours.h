// Datagrams between two sockets of the job. On a slow network the client's socket bears the delay,
// the loss and the limits, and the other one is free of them, like the far end of a connection.
//
// The client is the one that sent before it had received anything, or else the one that sent first.
#ifndef CLI_RELAY_UDP_NEIGHBOURS_H
#define CLI_RELAY_UDP_NEIGHBOURS_H

#include "cli/relay/job/path.h"
#include "cli/relay/udp/udp_socket.h"

// Before a send. It binds the socket if the send would.
void neighbours_note_send(struct udp_socket *udp, int socket);

void neighbours_forget(const struct udp_socket *udp);

bool neighbour_is_client(const struct udp_socket *udp, const struct endpoint *peer);

// The path between this socket and the peer.
struct path neighbours_path(const struct udp_socket *udp, const struct endpoint *peer);

#endif
