#include "core/policy/endpoint.h"

#include "core/base/text.h"

#include <netinet/in.h>
#include <string.h>

#define IPV6_GROUPS 8

static const uint8_t v4_mapped_prefix[12] = {[10] = 0xff, [11] = 0xff};

bool endpoint_from_sockaddr(struct endpoint *endpoint, const struct sockaddr *address,
                            size_t length, enum transport transport)
{
    // A copy, because the program's buffer need not be aligned.
    union {
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } copy;
    if (address == NULL || length < sizeof copy.v4)
        return false;
    memcpy(&copy, address, length < sizeof copy ? length : sizeof copy);

    if (copy.v4.sin_family == AF_INET) {
        memcpy(endpoint->address, v4_mapped_prefix, sizeof v4_mapped_prefix);
        memcpy(endpoint->address + sizeof v4_mapped_prefix, &copy.v4.sin_addr, 4);
    } else if (copy.v6.sin6_family == AF_INET6 &&
               length >= offsetof(struct sockaddr_in6, sin6_scope_id)) {
        // Linux also takes the older form, which ends before the scope.
        memcpy(endpoint->address, &copy.v6.sin6_addr, sizeof endpoint->address);
    } else {
        return false;
    }
    endpoint->port = ntohs(copy.v4.sin_port);
    endpoint->transport = (uint16_t)transport;
    return true;
}

bool address_is_ipv4(const uint8_t address[16])
{
    return memcmp(address, v4_mapped_prefix, sizeof v4_mapped_prefix) == 0;
}

static uint32_t group_at(const uint8_t address[16], size_t index)
{
    return (uint32_t)address[2 * index] << 8 | address[2 * index + 1];
}

// inet_ntop would do, but it calls sprintf, which a signal handler must not.
static void describe_ipv6(const uint8_t address[16], struct text *text)
{
    size_t gap_start = IPV6_GROUPS;
    size_t gap_length = 1; // a lone zero is not shortened
    for (size_t i = 0, run = 0; i < IPV6_GROUPS; i++) {
        run = group_at(address, i) == 0 ? run + 1 : 0;
        if (run > gap_length) {
            gap_length = run;
            gap_start = i + 1 - run;
        }
    }
    for (size_t i = 0; i < IPV6_GROUPS; i++) {
        if (i == gap_start) {
            text_add(text, "::");
            i += gap_length - 1;
            continue;
        }
        if (i > 0 && i != gap_start + gap_length)
            text_add_char(text, ':');
        text_add_hex(text, group_at(address, i), 1);
    }
}

bool address_is_loopback(const uint8_t address[16])
{
    static const uint8_t ipv6[16] = {[15] = 1};
    return address_is_ipv4(address) ? address[12] == 127 : memcmp(address, ipv6, 16) == 0;
}

void address_describe(const uint8_t address[16], struct text *text)
{
    if (!address_is_ipv4(address)) {
        describe_ipv6(address, text);
        return;
    }
    for (size_t i = sizeof v4_mapped_prefix; i < 16; i++) {
        if (i > sizeof v4_mapped_prefix)
            text_add_char(text, '.');
        text_add_number(text, address[i]);
    }
}

void endpoint_describe(const struct endpoint *endpoint, struct text *text)
{
    bool is_ipv4 = address_is_ipv4(endpoint->address);
    text_add(text, is_ipv4 ? "" : "[");
    address_describe(endpoint->address, text);
    text_add(text, is_ipv4 ? ":" : "]:");
    text_add_number(text, endpoint->port);
}

// ::/8 has loopback, mapped addresses and NAT64's. 2001::/32 is Teredo.
static bool shares_its_prefix(const uint8_t address[16])
{
    static const uint8_t teredo[] = {0x20, 0x01, 0, 0};
    return address[0] == 0 || address[0] >= 0xfe || memcmp(address, teredo, sizeof teredo) == 0;
}

void address_of_client(const uint8_t address[16], uint8_t client[16])
{
    memset(client, 0, 16);
    memcpy(client, address, shares_its_prefix(address) ? 16 : 8);
}

void client_describe(const uint8_t client[16], struct text *text)
{
    uint8_t cut[16];
    address_of_client(client, cut);
    address_describe(client, text);
    if (!shares_its_prefix(client) && memcmp(cut, client, sizeof cut) == 0)
        text_add(text, "/64");
}
