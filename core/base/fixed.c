#include "core/base/fixed.h"

#include <stdbool.h>

#include "core/base/log.h"

static uint64_t saturating_add(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static uint64_t saturating_multiply(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

struct fixed fixed_multiply(uint64_t a, uint64_t b)
{
    uint64_t a_low = a % FIXED_ONE;
    uint64_t low = a_low * (b % FIXED_ONE);
    uint64_t high = saturating_add(saturating_multiply(a / FIXED_ONE, b), a_low * (b / FIXED_ONE));
    return (struct fixed){saturating_add(high, low / FIXED_ONE), low % FIXED_ONE};
}

uint64_t fraction_add(struct fraction *fraction, struct fixed amount)
{
    uint64_t seen = atomic_load_explicit(&fraction->billionths, memory_order_relaxed);
    uint64_t sum;
    do {
        sum = (seen < FIXED_ONE ? seen : 0) + amount.billionths;
    } while (!atomic_compare_exchange_weak_explicit(&fraction->billionths, &seen, sum % FIXED_ONE,
                                                    memory_order_relaxed, memory_order_relaxed));
    if (seen >= FIXED_ONE)
        log_line(LEVEL_ERROR, "a fraction of a token held a whole token; it was reset to zero");
    return saturating_add(amount.whole, sum / FIXED_ONE);
}

// Long division, three decimal digits at a time, so that no product passes 2^50.
static int64_t time_for_ns(uint64_t tokens, uint64_t rate, bool round_up)
{
    uint64_t duration = tokens / rate;
    uint64_t remainder = tokens % rate;
    if (duration >= AGES_NS / FIXED_ONE)
        return AGES_NS;
    for (uint64_t scale = 1; scale < FIXED_ONE; scale *= 1000) {
        remainder *= 1000;
        duration = duration * 1000 + remainder / rate;
        remainder %= rate;
    }
    return (int64_t)duration + (round_up && remainder != 0);
}

int64_t duration_rounded_up_ns(uint64_t tokens, uint64_t rate)
{
    return time_for_ns(tokens, rate, true);
}

int64_t duration_rounded_down_ns(uint64_t tokens, uint64_t rate)
{
    return time_for_ns(tokens, rate, false);
}
