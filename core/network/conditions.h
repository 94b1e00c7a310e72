// What a slow network does to the traffic that crosses it, apart from limiting its rate.
#ifndef CORE_NETWORK_CONDITIONS_H
#define CORE_NETWORK_CONDITIONS_H

#include "core/base/limit.h"

#define LATENCY_MAX_NS (60 * NS_PER_S)
#define LOSS_TOTAL UINT32_C(1000000000)

// All zeros does nothing.
struct conditions {
    int64_t latency_ns; // added to a round trip
    int64_t lean_ns;    // by how much its way up is longer than its way down
    int64_t jitter_ns;  // the most by which a round trip varies, up or down
    uint32_t loss_billionths[DIRECTIONS];
    bool is_offline;
};

static inline bool conditions_block_way(const struct conditions *conditions, enum direction way)
{
    return conditions->is_offline || conditions->loss_billionths[way] >= LOSS_TOTAL;
}

// Whether a connection, which needs both ways, gets nothing through.
static inline bool conditions_block(const struct conditions *conditions)
{
    return conditions_block_way(conditions, UP) || conditions_block_way(conditions, DOWN);
}

static inline bool conditions_have_loss(const struct conditions *conditions)
{
    return conditions->loss_billionths[UP] > 0 || conditions->loss_billionths[DOWN] > 0;
}

// Twice the latency of one way, which is a whole number.
static inline int64_t conditions_twice_ns(const struct conditions *conditions, enum direction way)
{
    return conditions->latency_ns + (way == UP ? conditions->lean_ns : -conditions->lean_ns);
}

// For traffic that crosses `other` too.
void conditions_add(struct conditions *conditions, const struct conditions *other);

// Chance. A throw depends on its dice and its number alone, so that under one seed the same packet
// meets the same fate, whatever the timing and whatever other sockets do.
struct dice {
    uint64_t key;
};

// Independent dice for each `purpose`.
struct dice dice_for(struct dice parent, uint64_t purpose);

bool dice_hit(struct dice dice, uint64_t number, uint32_t chance_billionths);

bool conditions_lose(const struct conditions *conditions, enum direction way, struct dice dice,
                     uint64_t number);

// It is never negative.
int64_t conditions_delay_ns(const struct conditions *conditions, enum direction way,
                            struct dice dice, uint64_t number);

#endif
