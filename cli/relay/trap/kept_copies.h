// Copies of the program's sockets, where pidfd_getfd is refused. A courier can fetch one only while
// its thread is in a stopped call, and the relay needs some at other times.
//
// A spare keeps its socket open, so it goes once the program's descriptor has: within 2 ms, or a
// quarter of the time that the socket has been idle, at most 1 s.
#ifndef CLI_RELAY_TRAP_KEPT_COPIES_H
#define CLI_RELAY_TRAP_KEPT_COPIES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// `socket` is a copy of that descriptor, and stays the caller's.
void spare_keep(pid_t process, int fd, int socket);

// A copy of that descriptor, or -1.
int spare_copy(pid_t thread, pid_t process, int fd);

// The socket is in use, and so may be closed at any moment.
void spare_stir(uint64_t cookie);

void spare_drop(uint64_t cookie);
void spares_drop_of(pid_t process);

// Before a bind: frees the ports of UDP sockets that have been closed.
void spares_check_datagram_sockets(void);

#endif
