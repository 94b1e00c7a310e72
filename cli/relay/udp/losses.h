// Datagrams that are lost on their way to the program. They do reach its socket, and the relay
// takes them out just before a receive would.
#ifndef CLI_RELAY_UDP_LOSSES_H
#define CLI_RELAY_UDP_LOSSES_H

#include "cli/relay/udp/udp_socket.h"

// Before a receive of up to `most` datagrams, from a socket that has some. `waits_for_ever` says
// that the call would, without one. Returns 0, CALL_IS_BLOCKED, or the negated error that it has
// taken from the socket.
int losses_take(struct notification *notification, struct udp_socket *udp, unsigned most,
                bool waits_for_ever);

#endif
