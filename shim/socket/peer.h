// Tells a socket's route who is at the other end. All of this is skipped unless rules, exceptions,
// PER_HOST or PER_CLIENT are set.
#ifndef SHIM_SOCKET_PEER_H
#define SHIM_SOCKET_PEER_H

#include "shim/socket/sock.h"
#include "shim/sys/libc.h"

// Whether each datagram needs aiming.
static inline bool peer_varies(const struct sock *sock)
{
    return sock_route(sock)->needs_peer && !sock_is(sock, IS_STREAM);
}

// These, which are never skipped, find out whether a connection has both ends in this job.
// `listener` is the one that it was accepted from, or -1.
void peer_before_connect(int fd, const struct sockaddr *address, socklen_t length);
void peer_after_connect(struct sock *sock, int fd, const struct sockaddr *address,
                        socklen_t length);
bool peer_before_listen(int fd); // false if peer_place has to follow
void peer_place(struct sock *sock, int fd, int listener);

// The socket is connecting to `address`.
void peer_connect(struct sock *sock, const struct sockaddr *address, socklen_t length);

// Asks the kernel whom the socket is connected or connecting to, if anybody.
void peer_discover(struct sock *sock, int fd);

// Aims at the peer of the datagram that is sent next, to `address` or else the connected peer.
// False if another thread is waiting to send to a different peer.
bool peer_aim_up(struct sock *sock, int fd, const struct sockaddr *address, socklen_t length);

// Aims at `sender`, whose datagram is received next. False like peer_aim_up.
bool peer_aim_down(struct sock *sock, const struct sockaddr *sender, socklen_t length);

// Before the program takes the datagram that waits, which may be a name server's answer.
void peer_hear_names(const struct sock *sock, int fd);

#endif
