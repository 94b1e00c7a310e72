// Sockets whose TLS records the kernel reads and writes.
//
// A record other than data, such as an alert or a new key, has its type in a control message, and
// is only understood whole. The kernel also keeps decrypted bytes where FIONREAD does not see them.
#ifndef SHIM_SOCKET_TLS_H
#define SHIM_SOCKET_TLS_H

#include "shim/socket/sock.h"
#include "shim/sys/libc.h"

// For a socket that was set up elsewhere.
bool tls_is_attached(int fd);

// Whether the message is sent as a record other than data.
bool tls_is_control_record(struct msghdr *message);

// The fewest bytes that a receive may be cut to, or 0 without TLS.
uint64_t tls_least_receive(const struct sock *sock, int fd);

// Whether the peer has finished, and all that is left to read is out of FIONREAD's sight.
bool tls_is_at_its_last_records(const struct sock *sock, int fd);

// Whether a receive would get application data at this moment.
bool tls_has_data(const struct sock *sock, int fd);

#endif
