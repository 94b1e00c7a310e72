#include "core/policy/unit.h"

#include "core/base/base.h"
#include "core/base/limit.h"

struct span without_per_second(struct span typed)
{
    struct span rest = typed;
    if (!span_take_suffix(&rest, "second") && !span_take_suffix(&rest, "sec") &&
        !span_take_suffix(&rest, "s"))
        return typed;
    rest = span_trim(rest);
    return span_take_suffix(&rest, "/") || span_take_suffix(&rest, " per") ? span_trim(rest)
                                                                           : typed;
}

// Takes "k", "Ki", "kilo", "kibi" and so on. A letter alone is a power of 1024.
static void take_prefix(struct span *typed, struct unit *unit)
{
    static const char names[][2][5] = {
        {"kilo", "kibi"}, {"Mega", "mebi"}, {"Giga", "gibi"}, {"Tera", "tebi"}, {"Peta", "pebi"}};
    uint64_t decimal = 1;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char letter[] = {names[i][0][0], '\0'};
        bool is_binary = span_take_prefix(typed, names[i][1]);
        decimal *= 1000;
        if (!is_binary && !span_take_prefix(typed, names[i][0])) {
            if (!span_take_prefix(typed, letter))
                continue;
            is_binary = span_take_prefix(typed, "i") || typed->length == 0;
        }
        unit->multiple = is_binary ? UINT64_C(1) << 10 * (i + 1) : decimal;
        unit->prefix[0] = (char)(is_binary && i == 0 ? 'K' : letter[0]);
        unit->prefix[1] = is_binary ? 'i' : '\0';
        return;
    }
}

// Only the case of the letter b tells "MBps" from "Mbps", and it tells nothing in "MBPS" or "mb".
static enum unit_kind kind_of_letter_b(struct span typed, const struct unit *unit)
{
    bool is_capital = typed.data[0] == 'B';
    bool is_binary = unit->prefix[1] == 'i';
    if (!unit->is_rate)
        return is_capital || is_binary ? UNIT_BYTES : UNIT_BITS_OR_BYTES;
    if (typed.data[1] != 'p' || typed.data[2] != 's' || (is_binary && !is_capital))
        return UNIT_BITS_OR_BYTES;
    return is_capital ? UNIT_BYTES : UNIT_BITS;
}

struct unit unit_of_data(struct span typed)
{
    struct unit unit = {.kind = UNIT_BYTES, .multiple = 1};
    take_prefix(&typed, &unit);
    if (typed.length == 0)
        return unit;
    struct span name = typed;
    unit.is_rate = span_take_suffix(&name, "ps");
    if (span_is(name, "b"))
        unit.kind = kind_of_letter_b(typed, &unit);
    else if (span_is(name, "bit") || span_is(name, "bits"))
        unit.kind = UNIT_BITS;
    else if (!span_is(name, "byte") && !span_is(name, "bytes"))
        unit.kind = UNIT_UNKNOWN;
    return unit;
}

uint64_t unit_of_time(struct span typed)
{
    static const struct {
        char symbol[3];
        char names[2][12]; // these may take a plural s
        uint64_t ns;
    } units[] = {
        {"us", {"usec", "microsecond"}, 1000},  {"ms", {"msec", "millisecond"}, NS_PER_MS},
        {"s", {"sec", "second"}, NS_PER_S},     {"m", {"min", "minute"}, 60 * NS_PER_S},
        {"h", {"hr", "hour"}, 3600 * NS_PER_S},
    };
    struct span singular = typed;
    span_take_suffix(&singular, "s");
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (span_is(typed, units[i].symbol) || span_is(singular, units[i].names[0]) ||
            span_is(singular, units[i].names[1]))
            return units[i].ns;
    return 0;
}
