// Fixed-point arithmetic in billionths of a token, exact without a 128-bit type.
#ifndef CORE_BASE_FIXED_H
#define CORE_BASE_FIXED_H

#include <stdatomic.h>
#include <stdint.h>

#define FIXED_ONE UINT64_C(1000000000)

// The longest duration, about 36 years. A few of these plus a clock reading cannot overflow.
#define AGES_NS (INT64_C(1) << 60)

struct fixed {
    uint64_t whole;
    uint64_t billionths; // below FIXED_ONE
};

// The part of a token that is still owed. It stays below FIXED_ONE.
struct fraction {
    _Atomic uint64_t billionths;
};

// a x b / FIXED_ONE, saturating. With a rate per second and a duration in ns, these are the tokens
// due.
struct fixed fixed_multiply(uint64_t a, uint64_t b);

// Adds `amount` to the fraction, without a lock, and takes out the whole tokens that result.
// A fraction that is found invalid restarts from zero, with an error logged.
uint64_t fraction_add(struct fraction *fraction, struct fixed amount);

// The time in which `rate`, from 1 to 2^40 a second, yields `tokens`.
int64_t duration_rounded_up_ns(uint64_t tokens, uint64_t rate);
int64_t duration_rounded_down_ns(uint64_t tokens, uint64_t rate);

#endif
