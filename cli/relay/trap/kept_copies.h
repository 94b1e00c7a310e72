// Copies of the program's sockets, where pidfd_getfd is refused. One can be fetched only while
// its thread is in a stopped call, and the relay needs some at other times.
//
// A copy keeps its socket open, so it goes once the program's descriptor has: within 2 ms, or a
// quarter of the time that the socket has been idle, at most 1 s.
#ifndef CLI_RELAY_TRAP_KEPT_COPIES_H
#define CLI_RELAY_TRAP_KEPT_COPIES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// `socket` is a copy of that descriptor, and stays the caller's.
void kept_copy_add(pid_t process, int fd, int socket);

// A copy of that descriptor, or -1.
int kept_copy_take(pid_t thread, pid_t process, int fd);

// The socket is in use, and so may be closed at any moment.
void kept_copy_stir(uint64_t cookie);

void kept_copy_drop(uint64_t cookie);
void kept_copies_drop_of(pid_t process);

// Before a bind: frees the ports of UDP sockets that have been closed.
void kept_copies_check_datagram_sockets(void);

#endif
