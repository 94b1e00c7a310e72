// What the kernel tells any user about traffic, through netlink.
#ifndef CLI_TRAFFIC_KERNEL_COUNTS_H
#define CLI_TRAFFIC_KERNEL_COUNTS_H

#include <sys/types.h>

#include "core/base/limit.h"
#include "core/policy/endpoint.h"

struct tcp_socket {
    uint64_t cookie;
    uint64_t cgroup; // 0 if the kernel does not say
    uint32_t inode;  // 0 once no process holds it
    uid_t user;
    bool is_listener;
    uint16_t local_port;
    struct endpoint peer;
    uint64_t bytes[DIRECTIONS]; // that the peer has acknowledged, and that came in order
    uint32_t segments[DIRECTIONS];
};

typedef void tcp_visitor(const struct tcp_socket *socket);

// Those of this network namespace. False with errno set.
bool tcp_each_socket(tcp_visitor *visit);

// A descriptor that is readable when connections have ended, or -1.
int tcp_watch_ends(void);

// Their last counts. The kernel no longer says whose they were.
void tcp_each_ended(int watch, tcp_visitor *visit);

struct link_counts {
    uint64_t bytes[DIRECTIONS]; // of IP packets
    uint64_t packets[DIRECTIONS];
};

// Of loopback and the real interfaces together. Bridges and tunnels would count a packet again, so
// virtual ones count only where there is no other, as in a container.
struct link_counts links_count(void);

#endif
