// Questions to the kernel about routes, interfaces and sockets. No packet leaves for them, and
// nothing here uses malloc or stdio, or changes errno.
#ifndef CORE_OS_NETLINK_H
#define CORE_OS_NETLINK_H

#include "core/base/limit.h"
#include "core/policy/endpoint.h"

struct kernel_route {
    int device;    // its index, or 0 where there are several
    bool is_local; // the address is this machine's
    bool is_main;  // of the main table
    unsigned prefix_bits;
    uint32_t metric;
    bool has_gateway;
};

// The route that a packet to this address would take. False if there is none, or no answer.
bool netlink_route_to(const uint8_t address[16], struct kernel_route *route);

// Visits the unicast routes of one family.
bool netlink_each_route(bool is_ipv6,
                        void (*visit)(const struct kernel_route *route, void *context),
                        void *context);

struct kernel_device {
    int index;
    int lower;  // the one that it sends through, as a VLAN does; or 0
    int master; // its bridge or bond, or 0
    bool is_tunnel;
    bool is_veth;
};

// By its name, or with NULL by its index.
bool netlink_device(const char *name, int index, struct kernel_device *device);

// The cookie of the TCP socket that would get a segment from `from` to `to`, or 0.
uint64_t netlink_receiver(const struct endpoint *from, const struct endpoint *to);

#endif
