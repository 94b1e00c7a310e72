// Limits a download on the wire too.
//
// Slow reads alone do not: the kernel grows the receive buffer, and the sender runs megabytes
// ahead. So once the limit has held a socket back, its buffer is fixed at a quarter second of the
// rate. A socket that never meets the limit is never touched, nor is one whose buffer the program
// has set.
#ifndef SHIM_SOCKET_RCVBUF_H
#define SHIM_SOCKET_RCVBUF_H

#include "shim/socket/sock.h"

// The limit is holding back reads from `sock`.
void rcvbuf_fit(struct sock *sock, int fd);

// Its SO_RCVLOWAT has changed, and that many bytes must fit.
void rcvbuf_refit(struct sock *sock, int fd);

// Fits all those buffers again if a limit has changed since the last call.
void rcvbuf_follow_changes(void);

#endif
