// A set of endpoints: "10.0.0.0/8", "[2001:db8::/32]:443", "udp:5000-5010", "lan", ":53",
// "pay.example:443", "*.example.org".
#ifndef CORE_POLICY_MATCH_H
#define CORE_POLICY_MATCH_H

#include "core/base/span.h"
#include "core/policy/endpoint.h"
#include "core/policy/names.h"

#define ADDRESS_BITS 128
#define IPV4_PREFIX_BITS 96

enum match_kind {
    MATCH_ANY,
    MATCH_BLOCK,
    MATCH_TCP,
    MATCH_UDP,
    MATCH_LOOPBACK,
    MATCH_LAN,
    MATCH_NAME,
};

struct block {
    uint8_t address[16]; // IPv4 is held v4-mapped; bits past the prefix are zero
    uint8_t prefix_bits; // of all 128
};

// It is stored in a pool.
struct match {
    union {
        struct block block;        // for MATCH_BLOCK
        char name[HOST_NAME_SIZE]; // for MATCH_NAME, as name_fits takes it
    };
    uint8_t kind;    // an enum match_kind
    uint8_t is_only; // among the exceptions, it is an entry of ONLY
    uint16_t port_low;
    uint16_t port_high;
};

// The most that match_describe writes, with its NUL.
#define MATCH_TEXT_MAX (HOST_NAME_SIZE + 16)

#define MATCH_EVERYTHING ((struct match){.kind = MATCH_ANY, .port_high = UINT16_MAX})

bool match_parse(struct span typed, struct match *match, struct text *why);
bool match_accepts(const struct match *match, const struct endpoint *endpoint);

// Like that, for an exception. A name frees an address only while its lookup is fresh, and without
// a port only until another name leads there.
bool match_frees(const struct match *match, const struct endpoint *endpoint);

// For one that comes from shared memory, and may hold anything.
void match_make_sound(struct match *match);

bool match_equals(const struct match *one, const struct match *other);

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
