// The loopback connection between a socket of the program's and the relay's inner socket.
//
// Nothing listens. Each socket connects to the other's exact address and port, which TCP calls a
// simultaneous open, so no third socket has a way in. Until the relay makes its half, the program's
// socket stays "connecting", for as long as the real connection takes.
#ifndef CLI_RELAY_LINK_H
#define CLI_RELAY_LINK_H

#include "cli/relay/sockets.h"

struct link {
    union address program; // IPv4 is not v4-mapped here
    union address relay;
    uint64_t cookie; // of the program's socket
    int device;      // that it is bound to, or 0
};

// Returns NULL, or what could not be done, with errno set.
const char *links_open(void);

// Whether the socket is in the relay's network namespace.
bool link_can_reach(int program);

// Returns the inner socket, or -1 with errno set. `real_local` is an address of this host that the
// program's socket can reach even if it is bound.
int link_prepare(struct link *link, int program, const union address *real_local);

// Starts the program's half, or returns false with errno set. With `refuse`, it fails at once with
// ECONNREFUSED.
bool link_start(struct link *link, int program, bool refuse);

// Makes the relay's half.
bool link_complete(const struct link *link, int inner);

// Takes off the program's socket what kept it waiting.
void link_stop_waiting(const struct link *link, int program);

// What a further connect on the program's socket gives: 0 or an errno.
int link_connect_again(const struct link *link, int program);

struct link_status {
    bool is_held;          // some process has the program's socket open
    uint32_t unsent_bytes; // written to it, and not yet at the inner socket
};

// Asks the kernel, since the relay keeps no copy of the program's socket: that would keep it open.
struct link_status link_status(const struct link *link);

#endif
