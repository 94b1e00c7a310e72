// What a rule gives its peers. What it does not name comes from the job's settings.
#ifndef CORE_NETWORK_TREATMENT_H
#define CORE_NETWORK_TREATMENT_H

#include "core/network/network.h"

// What a rule can say. A later one beats an earlier, in whatever order they were typed.
enum term {
    TERM_NETWORK,
    TERM_RATE,
    TERM_UP,
    TERM_DOWN,
    TERM_LATENCY,
    TERM_JITTER,
    TERM_LOSS,
    TERM_FAULT,
    TERM_FAULT_SHARE,
    TERM_COUNT,
};

extern const char term_names[TERM_COUNT][12];

// The bits of `named` are stored.
#define NAMES(term) (1U << (term))
#define NAMES_RATE(direction) NAMES(TERM_UP + (direction))
#define NAMES_RATES (NAMES(TERM_UP) | NAMES(TERM_DOWN))

// All zeros names nothing.
struct treatment {
    uint32_t named; // TERM_RATE is held as TERM_UP and TERM_DOWN
    uint64_t rate[DIRECTIONS];
    struct network network;
};

// In the order of enum term.
bool treatment_parse_term(struct treatment *treatment, enum term term, struct span typed,
                          struct text *why);

// Takes a rule's match off its front, and parses the rest: "=RATE", or "NAME=VALUE...".
bool treatment_parse_rule(struct treatment *treatment, struct span entry, struct span *match,
                          struct text *why);

// Replaces those parts of `network` that it names.
void treatment_lay_over(const struct treatment *treatment, struct network *network);

// All that it names but its rates, as a rule has it: "latency=5ms fault=refuse".
void treatment_describe(const struct treatment *treatment, struct text *text);

#endif
