// The far end of a socket, as rules and budgets see it.
#ifndef CORE_POLICY_ENDPOINT_H
#define CORE_POLICY_ENDPOINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sockaddr;
struct text;

enum transport {
    TRANSPORT_OTHER,
    TRANSPORT_TCP,
    TRANSPORT_UDP,
};

// It has no padding, so it can be a hash key.
struct endpoint {
    uint8_t address[16]; // IPv4 is held v4-mapped
    uint16_t port;       // the service's, in host order
    uint16_t transport;  // an enum transport
};

// False unless `address` is a whole IPv4 or IPv6 socket address.
bool endpoint_from_sockaddr(struct endpoint *endpoint, const struct sockaddr *address,
                            size_t length, enum transport transport);

bool address_is_ipv4(const uint8_t address[16]);
bool address_is_loopback(const uint8_t address[16]);

// One IPv6 client has a whole /64 to choose from, so this keeps only that. Addresses that are
// link-local, or hold one of IPv4, stay whole.
void address_of_client(const uint8_t address[16], uint8_t client[16]);

// As address_describe, with "/64" after what address_of_client has cut.
void client_describe(const uint8_t client[16], struct text *text);

// "192.0.2.1" or "2001:db8::1".
void address_describe(const uint8_t address[16], struct text *text);

// "192.0.2.1:443" or "[2001:db8::1]:443".
void endpoint_describe(const struct endpoint *endpoint, struct text *text);

#endif
