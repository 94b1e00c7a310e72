// A decimal number as typed, and its exact product with a unit. No floating point.
#ifndef CORE_POLICY_DECIMAL_H
#define CORE_POLICY_DECIMAL_H

#include "core/base/span.h"

#include <stdint.h>

#define DECIMAL_DIGITS_MAX 40

struct decimal {
    struct span typed;
    uint8_t digits[DECIMAL_DIGITS_MAX];
    int count;
    int point; // how many digits stand before the point; an exponent may move it past either end
};

enum decimal_status {
    DECIMAL_OK,
    DECIMAL_INVALID,
    DECIMAL_NEGATIVE,
    DECIMAL_LONE_COMMA, // "1,5" or "1,500": a point to some people, a separator to others
};

// Takes a number from the front of `span`: "12", "1.5", ".5", "+3", "1e6", or one whose thousands
// are separated, such as "1_000", "1 000", "1,000,000" and "1,000.5".
enum decimal_status decimal_take(struct span *span, struct decimal *decimal);

bool decimal_is_zero(const struct decimal *decimal);
bool decimal_is_whole(const struct decimal *decimal);

// Whether it looks like "1.500", which is fifteen hundred in much of Europe.
bool decimal_may_be_thousands(const struct decimal *decimal);

// Rounds down, and gives UINT64_MAX on overflow. `unit` is at most 2^60.
uint64_t decimal_times(const struct decimal *decimal, uint64_t unit);

#endif
