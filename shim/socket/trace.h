// What LOG=info and LOG=debug say.
#ifndef SHIM_SOCKET_TRACE_H
#define SHIM_SOCKET_TRACE_H

#include "shim/socket/sock.h"

// Info: the limits that this process starts with.
void trace_start(void);

// Debug: what happened to a socket, and the limits that it has now.
void trace_socket(const struct sock *sock, int fd, const char *event);

#endif
