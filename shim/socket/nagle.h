#ifndef SHIM_SOCKET_NAGLE_H
#define SHIM_SOCKET_NAGLE_H

#include "shim/socket/sock.h"

// An upload is about to wait for tokens. Sends what Nagle's algorithm is holding, where that would
// otherwise wait 40 ms for a delayed ACK and leave in a lump.
void nagle_push(const struct sock *sock, int fd);

#endif
