#include "core/network/conditions.h"

#include "core/base/base.h"

void conditions_add(struct conditions *conditions, const struct conditions *other)
{
    conditions->latency_ns += other->latency_ns;
    conditions->lean_ns += other->lean_ns;
    conditions->jitter_ns += other->jitter_ns;
    for (int way = UP; way < DIRECTIONS; way++) {
        uint64_t spared = LOSS_TOTAL - conditions->loss_billionths[way];
        conditions->loss_billionths[way] +=
            (uint32_t)(spared * other->loss_billionths[way] / LOSS_TOTAL);
    }
    conditions->is_offline |= other->is_offline;
}

// SplitMix64, which can start anywhere in its sequence.
static uint64_t throw_dice(struct dice dice, uint64_t number)
{
    uint64_t bits = dice.key + (number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

struct dice dice_for(struct dice parent, uint64_t purpose)
{
    return (struct dice){throw_dice(parent, ~purpose)};
}

bool dice_hit(struct dice dice, uint64_t number, uint32_t chance_billionths)
{
    return throw_dice(dice, number) % LOSS_TOTAL < chance_billionths;
}

bool conditions_lose(const struct conditions *conditions, enum direction way, struct dice dice,
                     uint64_t number)
{
    return dice_hit(dice, number, conditions->loss_billionths[way]);
}

int64_t conditions_delay_ns(const struct conditions *conditions, enum direction way,
                            struct dice dice, uint64_t number)
{
    uint64_t choices = 2 * (uint64_t)conditions->jitter_ns + 1;
    int64_t deviation_ns = (int64_t)(throw_dice(dice, number) % choices) - conditions->jitter_ns;
    return max_i64(conditions_twice_ns(conditions, way) + deviation_ns, 0) / 2;
}
