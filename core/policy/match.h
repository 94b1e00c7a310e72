// A set of endpoints: "10.0.0.0/8", "[2001:db8::/32]:443", "udp:5000-5010", "lan", ":53".
#ifndef CORE_POLICY_MATCH_H
#define CORE_POLICY_MATCH_H

#include "core/base/span.h"
#include "core/policy/endpoint.h"

#define ADDRESS_BITS 128
#define IPV4_PREFIX_BITS 96

enum match_kind {
    MATCH_ANY,
    MATCH_BLOCK,
    MATCH_TCP,
    MATCH_UDP,
    MATCH_LOOPBACK,
    MATCH_LAN,
};

struct block {
    uint8_t address[16]; // IPv4 is held v4-mapped; bits past the prefix are zero
    uint8_t prefix_bits; // of all 128
};

struct match {
    struct block block; // for MATCH_BLOCK
    uint8_t kind;       // an enum match_kind
    uint16_t port_low;
    uint16_t port_high;
};

// The most that match_describe writes, with its NUL.
#define MATCH_TEXT_MAX 64

bool match_parse(struct span typed, struct match *match, struct text *why);
bool match_accepts(const struct match *match, const struct endpoint *endpoint);

// Optional. Whether an endpoint that `lan` or `loopback` covers is only a way to somewhere else, in
// which case neither accepts it.
extern bool (*match_leads_further)(const struct endpoint *endpoint);

// Whether `outer` accepts everything that `inner` does.
bool match_covers(const struct match *outer, const struct match *inner);

// Some of the bits that all of a match's endpoints have in common. A match covers another only if
// that has these bits too, which rules out most pairs of a long list at little cost.
struct sketch {
    uint64_t bits;
    uint64_t mask;
};

struct sketch match_sketch(const struct match *match);

// "tcp", "lan" and so on; "" for a kind that has no keyword.
const char *match_keyword(enum match_kind kind);

// In a form that match_parse reads, and that needs no escaping in JSON or a terminal.
void match_describe(const struct match *match, struct text *text);

#endif
