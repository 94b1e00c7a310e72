// UDP under the relay. The program keeps its real socket and makes its own calls, so addresses,
// control messages and errors are the kernel's, and a signal can neither repeat nor lose a
// datagram. The relay only holds each call back until its datagrams are paid for. A slow network
// takes more: see delayed_sends.h and losses.h.
//
// A filter cannot tell a socket from a file, but it can test a descriptor's number. So the relay
// gives each UDP socket one of a few watched numbers, on which every read and write stops.
#ifndef CLI_RELAY_UDP_UDP_H
#define CLI_RELAY_UDP_UDP_H

#include "cli/relay/trap/notification.h"
#include "core/throttle/throttle.h"

// After connections_open. `is_nested` says that a relay around this one sees each call first.
void udp_open(struct throttle *throttle, bool is_nested);

// Handles socket() for UDP.
int udp_serve_socket(struct notification *notification);

// Whether the call may move datagrams, and its handler. It proceeds on anything but a UDP socket.
bool udp_is_transfer(enum call_kind kind);
int udp_serve_transfer(struct notification *notification);

// Whether the call may take datagrams out of the relay's sight, and its handler.
bool udp_is_detour(enum call_kind kind);
int udp_serve_detour(struct notification *notification);

// Each warns of a UDP socket at a number that is not watched.
void udp_check_call(const struct notification *notification);
void udp_check_descriptor(pid_t process, int fd);

// Whether datagrams are still crossing a slow network.
bool udp_has_datagrams(void);

// The command has ended. Then, whether those that were on their way by then have been sent.
void udp_note_debts(void);
bool udp_is_delivered(void);

#endif
