#include "core/policy/match.h"

#include <string.h>

#include "core/base/base.h"
#include "core/base/text.h"

#define V4_BLOCK(a, b, bits)                                                                       \
    {                                                                                              \
        {[10] = 0xff, 0xff, a, b}, IPV4_PREFIX_BITS + (bits)                                       \
    }

static const struct block loopback_blocks[] = {V4_BLOCK(127, 0, 8), {{[15] = 1}, ADDRESS_BITS}};
static const struct block lan_blocks[] = {
    V4_BLOCK(10, 0, 8),     V4_BLOCK(172, 16, 12), V4_BLOCK(192, 168, 16),
    V4_BLOCK(169, 254, 16), {{0xfe, 0x80}, 10},    {{0xfc}, 7},
};
static const struct block every_block[] = {V4_BLOCK(0, 0, 0), {{0}, 0}};

struct blocks {
    const struct block *list;
    size_t count;
};

#define BLOCKS(array) ((struct blocks){array, COUNT_OF(array)})

static struct blocks blocks_of(const struct match *match)
{
    switch (match->kind) {
    case MATCH_BLOCK:
        return (struct blocks){&match->block, 1};
    case MATCH_LOOPBACK:
        return BLOCKS(loopback_blocks);
    case MATCH_LAN:
        return BLOCKS(lan_blocks);
    default:
        return BLOCKS(every_block);
    }
}

static inline bool block_holds(const struct block *block, const uint8_t address[16])
{
    size_t whole_bytes = block->prefix_bits / 8;
    unsigned spare_bits = block->prefix_bits % 8;
    // From the end, where the blocks of a long list differ.
    if (spare_bits > 0 && (block->address[whole_bytes] ^ address[whole_bytes]) >> (8 - spare_bits))
        return false;
    for (size_t i = whole_bytes; i > 0; i--)
        if (block->address[i - 1] != address[i - 1])
            return false;
    // "::/0" spans the v4-mapped range, but those addresses are IPv4.
    return block->prefix_bits >= IPV4_PREFIX_BITS || !address_is_ipv4(address);
}

static bool holds_prefix(const struct match *match, const uint8_t address[16], unsigned prefix_bits)
{
    struct blocks blocks = blocks_of(match);
    for (size_t i = 0; i < blocks.count; i++)
        if (blocks.list[i].prefix_bits <= prefix_bits && block_holds(&blocks.list[i], address))
            return true;
    return false;
}

bool (*match_leads_further)(const struct endpoint *endpoint);

bool match_accepts(const struct match *match, const struct endpoint *endpoint)
{
    if (endpoint->port < match->port_low || endpoint->port > match->port_high)
        return false;
    if (match->kind == MATCH_TCP)
        return endpoint->transport == TRANSPORT_TCP;
    if (match->kind == MATCH_UDP)
        return endpoint->transport == TRANSPORT_UDP;
    if (match->kind == MATCH_NAME)
        return names_lead_to(match->name, endpoint->address, NAME_WAS_GIVEN);
    bool means_nearby = match->kind == MATCH_LAN || match->kind == MATCH_LOOPBACK;
    return holds_prefix(match, endpoint->address, ADDRESS_BITS) &&
           !(means_nearby && match_leads_further != NULL && match_leads_further(endpoint));
}

static bool has_ports(const struct match *match)
{
    return match->port_low > 0 || match->port_high < UINT16_MAX;
}

bool match_frees(const struct match *match, const struct endpoint *endpoint)
{
    return match_accepts(match, endpoint) &&
           (match->kind != MATCH_NAME ||
            names_lead_to(match->name, endpoint->address,
                          has_ports(match) ? NAME_IS_FRESH : NAME_IS_LATEST));
}

void match_make_sound(struct match *match)
{
    if (match->kind != MATCH_NAME) {
        match->kind = match->kind < MATCH_NAME ? match->kind : MATCH_BLOCK;
        match->block.prefix_bits = (uint8_t)min_u64(match->block.prefix_bits, ADDRESS_BITS);
        return;
    }
    size_t length = 0;
    while (length < HOST_NAME_SIZE - 1 &&
           (name_may_have(match->name[length]) || match->name[length] == '*'))
        length++;
    match->name[length] = '\0';
}

bool match_equals(const struct match *one, const struct match *other)
{
    return one->kind == other->kind && one->port_low == other->port_low &&
           one->port_high == other->port_high &&
           (one->kind == MATCH_NAME ? strcmp(one->name, other->name) == 0
                                    : memcmp(&one->block, &other->block, sizeof one->block) == 0);
}

bool match_covers(const struct match *outer, const struct match *inner)
{
    if (inner->port_low < outer->port_low || inner->port_high > outer->port_high)
        return false;
    if (outer->kind == MATCH_TCP || outer->kind == MATCH_UDP)
        return inner->kind == outer->kind;
    if (outer->kind == MATCH_NAME)
        return inner->kind == MATCH_NAME && name_fits(outer->name, span_of(inner->name));
    struct blocks blocks = blocks_of(inner);
    for (size_t i = 0; i < blocks.count; i++)
        if (!holds_prefix(outer, blocks.list[i].address, blocks.list[i].prefix_bits))
            return false;
    return true;
}

// Where the addresses of a long list differ. A block never covers one of the other family.
static const uint8_t sketched_bytes[2][6] = {{3, 4, 5, 7, 14, 15}, {10, 11, 12, 13, 14, 15}};

struct sketch match_sketch(const struct match *match)
{
    const struct block *block = &match->block;
    const uint8_t *places = sketched_bytes[address_is_ipv4(block->address)];
    int prefix_bits = match->kind == MATCH_BLOCK ? block->prefix_bits : 0;
    struct sketch sketch = {match->port_low, match->port_low == match->port_high ? UINT16_MAX : 0};
    for (size_t i = 0; i < sizeof *sketched_bytes; i++) {
        int64_t fixed_bits = max_i64(0, min_i64(prefix_bits - 8 * places[i], 8));
        sketch.bits = sketch.bits << 8 | block->address[places[i]];
        sketch.mask = sketch.mask << 8 | (0xff00U >> fixed_bits & 0xff);
    }
    sketch.bits &= sketch.mask;
    return sketch;
}

const char *match_keyword(enum match_kind kind)
{
    static const char keywords[][9] = {[MATCH_TCP] = "tcp",
                                       [MATCH_UDP] = "udp",
                                       [MATCH_LOOPBACK] = "loopback",
                                       [MATCH_LAN] = "lan",
                                       [MATCH_NAME] = ""};
    return keywords[kind];
}

static void describe_block(const struct block *block, bool is_before_ports, struct text *text)
{
    bool is_ipv4 = address_is_ipv4(block->address);
    bool has_brackets = is_before_ports && !is_ipv4;
    text_add(text, has_brackets ? "[" : "");
    address_describe(block->address, text);
    if (block->prefix_bits < ADDRESS_BITS) {
        text_add_char(text, '/');
        text_add_number(text, block->prefix_bits - (is_ipv4 ? IPV4_PREFIX_BITS : 0U));
    }
    text_add(text, has_brackets ? "]" : "");
}

void match_describe(const struct match *match, struct text *text)
{
    if (match->kind == MATCH_BLOCK)
        describe_block(&match->block, has_ports(match), text);
    else
        text_add(text, match->kind == MATCH_NAME ? match->name : match_keyword(match->kind));
    if (!has_ports(match) && match->kind != MATCH_ANY)
        return;
    text_add_char(text, ':');
    text_add_number(text, match->port_low);
    if (match->port_high > match->port_low) {
        text_add_char(text, '-');
        text_add_number(text, match->port_high);
    }
}
