// A slow network as a user sets it up: LATENCY, JITTER, LOSS, NETWORK, NETWORK_SEED and FAULT.
#ifndef CORE_NETWORK_NETWORK_H
#define CORE_NETWORK_NETWORK_H

#include "core/base/span.h"
#include "core/base/text.h"
#include "core/network/fault.h"

#define PRESET_COUNT 7

struct preset {
    char name[8];
    uint16_t kbit_per_s[DIRECTIONS];
    uint16_t latency_ms;
    char source[16];
};

// Pools store a preset's position, so a new one goes last.
extern const struct preset presets[PRESET_COUNT];

uint64_t preset_rate(const struct preset *preset, enum direction direction);

// All zeros is none.
struct network {
    struct conditions conditions;
    bool is_set;    // by any value but "off", even one of 0
    bool has_rules; // some peers have conditions of their own
    bool has_seed;
    uint64_t seed;
    unsigned preset; // its position from 1, or 0
    struct fault fault;
    uint32_t spared_billionths; // of the connections, from the fault
};

// Whether traffic has to pass a relay.
static inline bool network_is_on(const struct network *network)
{
    return network->is_set || network->has_rules || network->conditions.is_offline;
}

// Like the parsers of values.h. Each changes its own part alone.
bool network_parse_latency(struct network *network, struct span typed, struct text *why);
bool network_parse_jitter(struct network *network, struct span typed, struct text *why);
bool network_parse_loss(struct network *network, struct span typed, struct text *why);
bool network_parse_fault(struct network *network, struct span typed, struct text *why);
bool network_parse_fault_share(struct network *network, struct span typed, struct text *why);
bool network_parse_seed(struct network *network, struct span typed, struct text *why);

// NULL if there is none of that name.
const struct preset *network_find_preset(struct span typed);
bool network_names_preset(struct span typed);

// Whether "3g" is among the words of a rate, a pair, rules or a timetable.
bool network_is_among_rates(struct span typed);
#define NETWORK_HINT "a rate of 3g is 3 GiB/s; for a 3G phone's link, use --network 3g"

// A preset sets the latency and `rate`. "off" only forgets the preset's name.
bool network_parse_preset(struct network *network, uint64_t rate[DIRECTIONS], struct span typed,
                          struct text *why);

// Of all that they do to traffic.
uint64_t network_print(const struct network *network);

// "150 ms" or "100 ms:20 ms"; "1.5%" or "1%:0%".
void latency_describe(const struct conditions *conditions, struct text *text);
void loss_describe(const struct conditions *conditions, struct text *text);
void share_describe(uint32_t billionths, struct text *text);

// "offline; slow-4g, latency 150 ms, jitter 20 ms, loss 1.5%, seed 7"
void network_describe(const struct network *network, struct text *text);

#endif
