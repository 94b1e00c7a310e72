// The loopback connection between a socket of the program's and the relay's inner socket.
//
// Nothing listens. Each socket connects to the other's exact address and port, which TCP calls a
// simultaneous open, so no third socket has a way in. Until the relay makes its half, the program's
// socket stays "connecting", for as long as the real connection takes.
#ifndef CLI_RELAY_TCP_LINK_H
#define CLI_RELAY_TCP_LINK_H

#include "cli/sys/sockets.h"

enum link_side {
    LINK_NEITHER,
    LINK_PROGRAM,
    LINK_RELAY,
};

struct link {
    union address program; // IPv4 is not v4-mapped here
    union address relay;
    uint64_t cookie;             // of the program's socket
    int device;                  // that it is bound to, or 0
    bool is_ipv6;                // the program's socket, even where the link is not
    bool may_be_reused;          // the inner socket
    bool shares_port;            // perhaps with a listener
    int muffler;                 // see link.c; or -1
    enum link_side first_to_end; // set once the relay has ended its stream
};

// Returns NULL, or what could not be done, with errno set.
const char *links_open(void);

// Starts the program's half and returns the inner socket, or -1 with errno set. `real_local` is an
// address of this host that the program's socket can reach even if it is bound. With `refuse`, the
// program's half fails at once with ECONNREFUSED.
int link_start(struct link *link, int program, const union address *real_local, bool refuse);

// Starts the relay's half. The whole handshake usually runs inside this call.
bool link_complete(struct link *link, int inner);

// Takes off the program's socket what kept it waiting, unless it still waits.
void link_stop_waiting(const struct link *link, int program);

// Removes the TIME_WAIT of a link whose streams have both ended. It spends the inner socket.
void link_erase(const struct link *link, int inner);

// Resets the link, unless it has ended, and takes the inner socket, which may be -1.
void link_close(const struct link *link, int *inner);

// What a further connect on the program's socket gives: 0 or an errno.
int link_connect_again(const struct link *link, int program);

struct link_status {
    bool is_held;          // some process has the program's socket open
    uint32_t unsent_bytes; // written to it, and not yet at the inner socket
    uint32_t unread_bytes;
    uint32_t inode;
    bool has_ended;  // the program has shut it down for writing
    bool is_held_up; // it has used all the window that the inner socket has offered
};

// Asks the kernel, since the relay keeps no copy of the program's socket: that would keep it open.
struct link_status link_status(const struct link *link);

#endif
