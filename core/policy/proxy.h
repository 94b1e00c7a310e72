// A proxy that a program's environment names.
#ifndef CORE_POLICY_PROXY_H
#define CORE_POLICY_PROXY_H

#include "core/base/span.h"
#include "core/policy/endpoint.h"

// It has no padding.
struct proxy {
    uint8_t address[16];
    uint16_t port;        // 0 if none is given, so that programs differ in which they take
    uint16_t has_address; // a name is not looked up, so that its port alone decides
};

// False unless `entry` is "NAME=value" for http_proxy, https_proxy or all_proxy, in either case.
bool proxy_from_variable(const char *entry, struct proxy *proxy);

bool proxy_is_at(const struct proxy *proxy, const struct endpoint *endpoint);

#endif
