// A socket that sends a delayed datagram in place of the program's own, which has since been
// closed, shut down, corked or forbidden to broadcast.
#ifndef CLI_RELAY_UDP_SUBSTITUTE_H
#define CLI_RELAY_UDP_SUBSTITUTE_H

#include "cli/sys/sockets.h"

// What a substitute needs of the program's socket, and can keep without keeping that open.
struct likeness {
    int model; // unbound, with its owner and options; -1 for no likeness
    union address local;
    uint32_t inode;
};

struct likeness likeness_of(int socket);

// Whether the program's socket may still be open somewhere.
bool likeness_port_is_taken(const struct likeness *likeness);

// For datagrams to `to`, and to be closed at once. It has the program's port, unless another socket
// has taken that since. `original` is the program's socket, or -1.
int substitute_open(const struct likeness *likeness, int original, const union address *to);

#endif
