#include "core/policy/match.h"
#include "core/policy/values.h"

#include <arpa/inet.h>
#include <string.h>

#define TRY_MATCH "; try 10.0.0.0/8, 192.0.2.1:443, example.org, :22, udp or lan"
#define TRY_ENDPOINT "; try 192.0.2.1:443 or [2001:db8::1]:443"

// WHAT and PORT, as typed.
struct parts {
    struct span what;
    struct span ports;
    bool has_ports;
};

// The parsers here return the fault, or NULL, and their caller adds the example.
static const char *split_parts(struct span typed, struct parts *parts)
{
    *parts = (struct parts){.what = typed};
    if (span_take_prefix(&typed, "[")) {
        if (!span_split(typed, "]", &parts->what, &parts->ports))
            return "the closing bracket is missing";
        parts->has_ports = span_take_prefix(&parts->ports, ":");
        if (span_trim(parts->what).length == 0 || (!parts->has_ports && parts->ports.length > 0))
            return "brackets hold an address or block, and only :PORT may follow them";
    } else if (span_count(typed, ':') == 1) {
        parts->has_ports = span_split(typed, ":", &parts->what, &parts->ports);
    }
    parts->what = span_trim(parts->what);
    return NULL;
}

static const char *parse_ports(struct span typed, struct match *match)
{
    struct span low_typed;
    struct span high_typed;
    unsigned low;
    unsigned high;
    if (!span_split(typed, "-", &low_typed, &high_typed))
        high_typed = low_typed;
    if (!span_to_unsigned(span_trim(low_typed), UINT16_MAX, &low) ||
        !span_to_unsigned(span_trim(high_typed), UINT16_MAX, &high) || high == 0)
        return "a port is a number from 1 to 65535, or a range such as 6881-6889";
    if (low > high)
        return "the range of ports runs backwards";
    match->port_low = (uint16_t)low;
    match->port_high = (uint16_t)high;
    return NULL;
}

static bool parse_address(struct span typed, uint8_t address[16])
{
    char buffer[INET6_ADDRSTRLEN + sizeof "::ffff:"];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, span_count(typed, ':') == 0 ? "::ffff:" : "");
    text_add_bytes(&text, typed.data, typed.length);
    // Without a dot, "beef" would pass as the last group of an IPv6 address.
    bool has_form = span_count(typed, ':') > 0 || span_count(typed, '.') == 3;
    return has_form && !text.truncated && strlen(buffer) == text.length &&
           inet_pton(AF_INET6, buffer, address) == 1;
}

static const char *address_fault(struct span typed)
{
    if (span_count(typed, '%') > 0)
        return "an address cannot name an interface";
    if (span_count(typed, ',') > 0)
        return "only one match may stand here";
    if (span_count(typed, '*') > 0)
        return "the only wildcard is *.DOMAIN: write a block, or :PORT for any address";
    if (span_count(typed, ':') > 0)
        return "not an IPv6 address";
    if (typed.length > 0 && ascii_is_letter(typed.data[typed.length - 1]))
        return "not an address, a keyword or a host name";
    if (span_count(typed, '.') == 0)
        return "not an address, and a port needs a colon before it";
    return "an IPv4 address is four numbers up to 255, without leading zeros";
}

static const char *parse_block(struct span typed, struct block *block)
{
    struct span address;
    struct span prefix;
    bool has_prefix = span_split(typed, "/", &address, &prefix);
    if (!parse_address(address, block->address))
        return address_fault(address);

    unsigned implied_bits = span_count(address, ':') == 0 ? IPV4_PREFIX_BITS : 0;
    unsigned bits = ADDRESS_BITS - implied_bits;
    if (span_count(prefix, ':') > 0)
        return "IPv6 takes brackets before a port, as in [2001:db8::/32]:443";
    if (has_prefix && !span_to_unsigned(prefix, bits, &bits))
        return implied_bits > 0 ? "an IPv4 prefix is a number from 0 to 32"
                                : "an IPv6 prefix is a number from 0 to 128";
    block->prefix_bits = (uint8_t)(implied_bits + bits);
    for (unsigned bit = block->prefix_bits; bit < ADDRESS_BITS; bit++)
        block->address[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
    return NULL;
}

// As a name, each would match nothing, which is not what anybody means.
static bool looks_like_keyword(struct span typed)
{
    static const char words[][9] = {"tcp", "udp",      "lan", "loopback",
                                    "wan", "internet", "all", "any"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (span_is(typed, words[i]))
            return true;
    return false;
}

// Its last label has a letter, which tells it from a mistyped address.
static bool parse_name(struct span typed, struct match *match)
{
    span_take_suffix(&typed, ".");
    struct span labels = typed;
    bool has_letter = false;
    char before = '.';
    span_take_prefix(&labels, "*.");
    for (size_t i = 0; i < labels.length; before = labels.data[i++]) {
        char byte = labels.data[i];
        if (!name_may_have(byte) || (before == '.' && (byte == '.' || byte == '-')))
            return false;
        has_letter = byte != '.' && (has_letter || ascii_is_letter(byte));
    }
    bool starts_like_address = span_count(typed, '.') == 3 && ascii_is_digit(typed.data[0]);
    for (size_t i = 0; starts_like_address && i + 1 < typed.length; i++)
        starts_like_address = !ascii_is_letter(typed.data[i]);
    if (!has_letter || looks_like_keyword(typed) || starts_like_address)
        return false;
    for (size_t i = 0; i < typed.length && i < HOST_NAME_SIZE - 1; i++)
        match->name[i] = ascii_lower(typed.data[i]);
    match->kind = MATCH_NAME;
    return true;
}

static const char *parse_match(struct span typed, struct match *match)
{
    memset(match, 0, sizeof *match);
    match->port_high = UINT16_MAX;
    if (typed.length > 0 && memmem(typed.data, typed.length, "://", 3) != NULL)
        return "a URL is no match: write its host and port";
    struct parts parts;
    const char *fault = split_parts(span_clean(typed), &parts);
    if (fault == NULL && parts.has_ports)
        fault = parse_ports(parts.ports, match);
    if (fault != NULL)
        return fault;
    if (parts.what.length == 0)
        return parts.has_ports ? NULL : "the address is missing";
    for (enum match_kind kind = MATCH_TCP; kind <= MATCH_LAN; kind++) {
        if (span_is(parts.what, match_keyword(kind))) {
            match->kind = (uint8_t)kind;
            return NULL;
        }
    }
    if (parse_name(parts.what, match))
        return parts.what.length < HOST_NAME_SIZE
                   ? NULL
                   : "a host name has at most 127 characters: write *. and its end";
    match->kind = MATCH_BLOCK;
    return parse_block(parts.what, &match->block);
}

bool match_parse(struct span typed, struct match *match, struct text *why)
{
    const char *fault = parse_match(typed, match);
    if (fault == NULL)
        return true;
    text_add(why, fault);
    return text_refuse(why, TRY_MATCH);
}

bool parse_endpoint(struct span typed, struct endpoint *endpoint, struct text *why)
{
    typed = span_clean(typed);
    bool is_udp = span_take_prefix(&typed, "udp:");
    if (!is_udp)
        span_take_prefix(&typed, "tcp:");
    span_take_prefix(&typed, "//");

    struct match match;
    const char *fault = parse_match(typed, &match);
    bool has_one_port = match.port_low == match.port_high;
    bool has_no_port = match.port_low == 0 && match.port_high == UINT16_MAX;
    if (fault == NULL && (match.kind != MATCH_BLOCK || match.block.prefix_bits != ADDRESS_BITS ||
                          !(has_one_port || has_no_port)))
        fault = "one address and one port are expected";
    if (fault != NULL) {
        text_add(why, fault);
        return text_refuse(why, TRY_ENDPOINT);
    }
    memcpy(endpoint->address, match.block.address, sizeof endpoint->address);
    endpoint->port = match.port_low;
    endpoint->transport = is_udp ? TRANSPORT_UDP : TRANSPORT_TCP;
    return true;
}
