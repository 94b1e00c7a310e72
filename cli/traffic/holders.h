// Which process holds a socket, from /proc. Only root may look at other users' processes.
#ifndef CLI_TRAFFIC_HOLDERS_H
#define CLI_TRAFFIC_HOLDERS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Returns false once it has seen enough.
typedef bool holder_visitor(pid_t pid, uint32_t inode);

// Visits the sockets of one process. Returns what the last visit did.
bool holders_visit_process(pid_t pid, holder_visitor *visit);

// Of all processes, the youngest first: a shell keeps the socket that its child uses.
void holders_visit_all(holder_visitor *visit);

// A descriptor that was such a socket is taken to be it still, which saves most of a visit's cost.
void holders_trust(bool (*is_settled)(uint32_t inode));

#endif
