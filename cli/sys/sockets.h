// Small questions to ask of a socket, and its addresses.
#ifndef CLI_SYS_SOCKETS_H
#define CLI_SYS_SOCKETS_H

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "core/base/kernel_abi.h"

// The bits of SO_BUF_LOCK.
#define SEND_BUFFER_LOCKED 1
#define RECEIVE_BUFFER_LOCKED 2

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

socklen_t address_size(const union address *address);
uint16_t address_port(const union address *address);
void address_set_port(union address *address, uint16_t port);
bool address_is_wildcard(const union address *address);

// A v4-mapped address becomes IPv4, and the reverse. Others stay as they are.
union address address_unmapped(const union address *address);
union address address_mapped(const union address *address);

// Where traffic to it goes: for a wildcard, that is loopback.
union address address_as_destination(const union address *address);

enum socket_kind {
    SOCKET_LOCAL, // not IPv4 or IPv6, or not a socket
    SOCKET_TCP,
    SOCKET_MPTCP,
    SOCKET_UDP,
    SOCKET_OTHER,
};

// Whether its sockets reach only this host and its kernel.
bool family_is_local(int family);

enum socket_kind socket_kind(int fd);

// An integer option, or -1.
int socket_get(int fd, int level, int name);
bool socket_set(int fd, int level, int name, int value);

// Numbers that the kernel never gives to another socket or network namespace. 0 on failure.
uint64_t socket_cookie(int fd);
uint64_t socket_namespace(int fd);

// Whether a socket is in the network namespace of the one that was noted.
void sockets_note_own_namespace(int own);
bool socket_is_in_own_namespace(int fd);

// As /proc names it.
uint32_t socket_inode(int fd);

bool socket_local_address(int fd, union address *address);
bool socket_peer_address(int fd, union address *address);

int socket_tcp_state(int fd);
// Whether the peer has ended its stream, and has not reset the connection.
bool socket_has_ended(int fd);
bool socket_blocks(int fd);

// Bytes received and not read, written and not acknowledged, and written and not sent.
int socket_unread_bytes(int fd);
int socket_unacknowledged_bytes(int fd);
int socket_unsent_bytes(int fd);

// When a blocking call that starts now times out by SO_RCVTIMEO or SO_SNDTIMEO, or NEVER_NS.
int64_t socket_deadline_ns(int fd, int name);

struct linger socket_linger(int fd);

// Whether closing it, also by the relay's death, resets the connection.
void socket_reset_on_close(int fd, bool reset);

// Urgent data stays in its stream. And if the relay dies the socket is reset, so that the other
// side does not take what it has got for the whole.
void socket_prepare_for_relay(int fd);

// Closes it unless it is -1, which it then becomes. Keeps errno.
void close_and_clear(int *fd);

#endif
