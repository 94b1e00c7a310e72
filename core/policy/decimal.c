#include "core/policy/decimal.h"

#define EXPONENT_MAX 999
#define GROUP_DIGITS 3

static bool take_digits(struct span *span, struct decimal *decimal)
{
    size_t count = span_leading_digits(*span);
    if (count > (size_t)(DECIMAL_DIGITS_MAX - decimal->count))
        return false;
    for (size_t i = 0; i < count; i++)
        decimal->digits[decimal->count++] = (uint8_t)(span->data[i] - '0');
    *span = span_after(*span, count);
    return true;
}

// Takes a separator, if a group of three digits follows it.
static bool take_separator(struct span *span, bool allow_comma)
{
    struct span rest = span_after(*span, span_blank_length(*span));
    if (rest.length == span->length && !span_take_prefix(&rest, "_") &&
        !span_take_prefix(&rest, "'") && !(allow_comma && span_take_prefix(&rest, ",")))
        return false;
    if (span_leading_digits(rest) != GROUP_DIGITS)
        return false;
    *span = rest;
    return true;
}

// A comma separates thousands for certain only when another comma or a point follows its group.
static bool commas_are_separators(struct span span)
{
    const size_t next = 1 + GROUP_DIGITS;
    return span.length > next + 1 && (span.data[next] == ',' || span.data[next] == '.');
}

static bool take_whole_part(struct span *span, struct decimal *decimal)
{
    if (!take_digits(span, decimal))
        return false;
    if (decimal->count == 0 || decimal->count > GROUP_DIGITS || decimal->digits[0] == 0)
        return true;
    bool allow_comma = commas_are_separators(*span);
    while (take_separator(span, allow_comma))
        if (!take_digits(span, decimal))
            return false;
    return true;
}

static void take_exponent(struct span *span, struct decimal *decimal)
{
    struct span rest = *span;
    if (!span_take_prefix(&rest, "e"))
        return;
    bool is_negative = span_take_prefix(&rest, "-");
    if (!is_negative)
        span_take_prefix(&rest, "+");
    size_t count = span_leading_digits(rest);
    unsigned exponent;
    if (!span_to_unsigned(span_head(rest, count), EXPONENT_MAX, &exponent))
        return;
    decimal->point += is_negative ? -(int)exponent : (int)exponent;
    *span = span_after(rest, count);
}

enum decimal_status decimal_take(struct span *span, struct decimal *decimal)
{
    bool is_negative = span_take_prefix(span, "-") || span_take_prefix(span, "\xe2\x88\x92");
    if (!is_negative)
        span_take_prefix(span, "+");
    *decimal = (struct decimal){.typed = *span};
    if (!take_whole_part(span, decimal))
        return DECIMAL_INVALID;
    decimal->point = decimal->count;

    struct span rest = *span;
    bool has_comma = span_take_prefix(&rest, ",") && span_leading_digits(rest) > 0;
    if (has_comma || span_take_prefix(span, ".")) {
        *span = has_comma ? rest : *span;
        if (!take_digits(span, decimal))
            return DECIMAL_INVALID;
    }
    take_exponent(span, decimal);
    decimal->typed.length -= span->length;

    // What is left of "1.2.3" or "1 5" is no unit.
    rest = span_trim(*span);
    if (decimal->count == 0 || span_leading_digits(rest) > 0 || span_take_prefix(&rest, ".") ||
        span_take_prefix(&rest, ","))
        return DECIMAL_INVALID;
    if (has_comma && span_count(decimal->typed, ',') > 1)
        return DECIMAL_INVALID;
    if (is_negative)
        return DECIMAL_NEGATIVE;
    return has_comma ? DECIMAL_LONE_COMMA : DECIMAL_OK;
}

static uint64_t digit_at(const struct decimal *decimal, int index)
{
    return index >= 0 && index < decimal->count ? decimal->digits[index] : 0;
}

static bool is_zero_from(const struct decimal *decimal, int start)
{
    for (int i = start; i < decimal->count; i++)
        if (digit_at(decimal, i) != 0)
            return false;
    return true;
}

bool decimal_is_zero(const struct decimal *decimal)
{
    return is_zero_from(decimal, 0);
}

bool decimal_is_whole(const struct decimal *decimal)
{
    return is_zero_from(decimal, decimal->point);
}

bool decimal_may_be_thousands(const struct decimal *decimal)
{
    return decimal->point >= 1 && decimal->point <= GROUP_DIGITS && decimal->digits[0] != 0 &&
           decimal->count == decimal->point + GROUP_DIGITS &&
           decimal->typed.length == (size_t)decimal->count + 1;
}

uint64_t decimal_times(const struct decimal *decimal, uint64_t unit)
{
    // From the last digit up, so that rounding down at each step equals rounding down once.
    uint64_t from_fraction = 0;
    for (int i = decimal->count - 1; i >= decimal->point; i--)
        from_fraction = (from_fraction + digit_at(decimal, i) * unit) / 10;

    uint64_t product = 0;
    for (int i = 0; i < decimal->point; i++)
        if (__builtin_mul_overflow(product, 10, &product) ||
            __builtin_add_overflow(product, digit_at(decimal, i) * unit, &product))
            return UINT64_MAX;
    return __builtin_add_overflow(product, from_fraction, &product) ? UINT64_MAX : product;
}
