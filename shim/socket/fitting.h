// When a socket's receive buffer is fitted to the limit: once the limit has held it back. A socket
// that never meets the limit is never touched, nor is one whose buffer the program has set.
#ifndef SHIM_SOCKET_FITTING_H
#define SHIM_SOCKET_FITTING_H

#include "shim/socket/sock.h"

// The limit is holding back reads from `sock`.
void fitting_begin(struct sock *sock, int fd);

// Its SO_RCVLOWAT has changed, and that many bytes must fit.
void fitting_renew(struct sock *sock, int fd);

// Fits all those buffers again if a limit has changed since the last call.
void fitting_follow_changes(void);

#endif
