#include "core/policy/values.h"

#include "core/policy/decimal.h"
#include "core/policy/unit.h"

#include <string.h>

#define BARE_HINT_MAX 32767

#define TRY_RATE "; try 512k, 2MB/s or 8Mbit"
#define TRY_QUOTA "; try 500M or 2GB"
#define TRY_BURST "; try 64k or 50ms"
#define TRY_DURATION "; try 5s, 500ms or 1m"
#define TRY_COUNT "; try 10"
#define TRY_FRACTION "; try 2 or 0.25"

// A number and what follows it, with the example to show if they turn out to be bad.
struct quantity {
    struct decimal number;
    struct span unit;
    const char *example;
};

void value_blame(struct text *why, const char *name, const char *typed)
{
    text_add(why, name);
    text_add_char(why, '=');
    text_add_quoted(why, typed, strlen(typed));
    text_add(why, ": ");
}

static bool refuse(const struct quantity *quantity, const char *reason, struct text *why)
{
    text_add(why, reason);
    return text_refuse(why, quantity->example);
}

// Adds the number as typed, with `mark` in place of a point or comma, and only safe characters.
static void add_respelled(struct text *why, struct span typed, const char *mark)
{
    for (size_t i = 0; i < typed.length; i++) {
        char byte = typed.data[i];
        if (byte == ',' || byte == '.')
            text_add(why, mark);
        else if (ascii_is_digit(byte) || ascii_is_letter(byte) || byte == '/' || byte == '-')
            text_add_char(why, byte);
    }
}

static void add_number(struct text *why, const struct quantity *quantity)
{
    struct span typed = quantity->number.typed;
    for (struct span part; typed.length > 0;) {
        span_split(typed, ",", &part, &typed);
        add_respelled(why, part, ".");
    }
}

static bool refuse_comma(const struct quantity *quantity, struct text *why)
{
    const size_t unit_max = 16;
    struct span unit = quantity->unit;
    unit.length = unit.length < unit_max ? unit.length : 0;
    text_add(why, "the comma is ambiguous; write ");
    add_respelled(why, quantity->number.typed, ".");
    add_respelled(why, unit, "");
    text_add(why, " or ");
    add_respelled(why, quantity->number.typed, "");
    add_respelled(why, unit, "");
    return false;
}

static bool read_quantity(struct span typed, const char *example, struct quantity *quantity,
                          struct text *why)
{
    typed = without_per_second(span_clean(typed));
    quantity->example = example;
    if (typed.length == 0)
        return refuse(quantity, "the value is missing", why);
    enum decimal_status status = decimal_take(&typed, &quantity->number);
    quantity->unit = span_trim(typed);
    if (status == DECIMAL_LONE_COMMA)
        return refuse_comma(quantity, why);
    if (status == DECIMAL_NEGATIVE)
        return refuse(quantity, "it cannot be negative", why);
    return status == DECIMAL_OK || refuse(quantity, "not a number", why);
}

static bool refuse_unit(const struct quantity *quantity, struct text *why)
{
    text_add(why, "unknown unit ");
    text_add_quoted(why, quantity->unit.data, quantity->unit.length);
    return refuse(quantity, "", why);
}

static bool refuse_bits_or_bytes(const struct quantity *quantity, const struct unit *unit,
                                 struct text *why)
{
    text_add(why, "the unit is ambiguous; write ");
    add_number(why, quantity);
    text_add(why, unit->prefix);
    text_add(why, "bit for bits or ");
    add_number(why, quantity);
    text_add(why, unit->prefix);
    return text_refuse(why, "B for bytes");
}

static bool refuse_point(const struct quantity *quantity, struct text *why)
{
    text_add(why, "the point is ambiguous in a number of bytes; write ");
    text_add_number(why, decimal_times(&quantity->number, 1));
    text_add(why, " or ");
    add_respelled(why, quantity->number.typed, "");
    return false;
}

// Gives UINT64_MAX for more than that.
static bool to_bytes(const struct quantity *quantity, bool is_rate, uint64_t *bytes,
                     struct text *why)
{
    struct unit unit = unit_of_data(quantity->unit);
    if (unit.kind == UNIT_UNKNOWN)
        return refuse_unit(quantity, why);
    if (unit.kind == UNIT_BITS_OR_BYTES)
        return refuse_bits_or_bytes(quantity, &unit, why);
    if (unit.is_rate && !is_rate)
        return refuse(quantity, "this is a rate, not a size", why);
    if (unit.multiple == 1 && decimal_may_be_thousands(&quantity->number))
        return refuse_point(quantity, why);
    *bytes = decimal_times(&quantity->number, unit.multiple);
    if (unit.kind == UNIT_BITS && *bytes != UINT64_MAX)
        *bytes /= 8;
    return true;
}

static bool refuse_bare_number(const struct quantity *quantity, struct text *why)
{
    text_add(why, "a bare number is ambiguous here; write ");
    add_number(why, quantity);
    text_add(why, "k for KiB, as rclone reads it, or ");
    add_number(why, quantity);
    return text_refuse(why, "B for bytes");
}

bool value_is_off(struct span typed)
{
    typed = span_clean(typed);
    return span_is(typed, "off") || span_is(typed, "unlimited");
}

bool parse_rate(struct span typed, unsigned syntax, uint64_t *rate, struct text *why)
{
    if (value_is_off(typed)) {
        *rate = RATE_UNLIMITED;
        return true;
    }
    if (span_is(span_clean(typed), "pause")) {
        if (!(syntax & PAUSE_ALLOWED))
            return text_refuse(why, "only a timetable or bwthrottlectl can pause" TRY_RATE);
        *rate = RATE_PAUSED;
        return true;
    }
    if (span_is(span_clean(typed), "auto")) {
        if (!(syntax & AUTO_ALLOWED))
            return text_refuse(why, "only the main limit can be auto" TRY_RATE);
        *rate = RATE_AUTO;
        return true;
    }
    if (span_count(typed, ':') > 0)
        return text_refuse(why, "one rate is expected, not a pair" TRY_RATE);

    struct quantity quantity;
    uint64_t bytes = 0;
    if (!read_quantity(typed, TRY_RATE, &quantity, why) || !to_bytes(&quantity, true, &bytes, why))
        return false;
    if (decimal_is_zero(&quantity.number)) {
        if (syntax & ZERO_REFUSED)
            return text_refuse(why, "0 is ambiguous; leave it unset for no traffic, or write off "
                                    "for no limit or a rate such as 16k");
    } else if ((syntax & UNIT_REQUIRED) && quantity.unit.length == 0) {
        return refuse_bare_number(&quantity, why);
    } else if (bytes == 0 || bytes > RATE_MAX) {
        return refuse(&quantity, "rates run from 1 B/s to 1 TiB/s", why);
    }
    *rate = bytes;
    return true;
}

bool parse_rate_pair(struct span typed, unsigned syntax, uint64_t rate[DIRECTIONS],
                     struct text *why)
{
    struct span up;
    struct span down;
    if (!span_split(span_clean(typed), ":", &up, &down))
        down = up;
    else if (span_trim(up).length == 0 || span_trim(down).length == 0 || span_count(down, ':') > 0)
        return text_refuse(why, "a pair is UP:DOWN; try 1M:4M, or off:4M to limit one direction");
    uint64_t parsed[DIRECTIONS];
    if (!parse_rate(up, syntax, &parsed[UP], why) || !parse_rate(down, syntax, &parsed[DOWN], why))
        return false;
    memcpy(rate, parsed, sizeof parsed);
    return true;
}

void spell_rate_pair(const uint64_t rate[DIRECTIONS], struct text *text)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        text_add(text, direction == DOWN ? ":" : "");
        if (rate[direction] == RATE_UNLIMITED || rate[direction] == RATE_PAUSED) {
            text_add(text, rate[direction] == RATE_PAUSED ? "pause" : "off");
        } else if (rate[direction] == RATE_AUTO) {
            text_add(text, "auto");
        } else {
            text_add_number(text, rate[direction]);
            text_add_char(text, 'B');
        }
    }
}

static bool is_small_and_bare(struct span typed)
{
    unsigned number;
    return span_to_unsigned(span_clean(typed), BARE_HINT_MAX, &number) && number > 0;
}

bool rate_is_small_and_bare(struct span typed)
{
    struct span up;
    struct span down;
    span_split(span_clean(typed), ":", &up, &down);
    return is_small_and_bare(up) || is_small_and_bare(down);
}

static bool to_size(const struct quantity *quantity, uint64_t max, uint64_t *bytes,
                    struct text *why)
{
    if (!to_bytes(quantity, false, bytes, why))
        return false;
    if (*bytes > 0 && *bytes <= max)
        return true;
    text_add(why, "it must be from 1 B to ");
    text_add_size(why, max);
    return refuse(quantity, "", why);
}

bool parse_quota(struct span typed, uint64_t *bytes, struct text *why)
{
    *bytes = 0;
    if (value_is_off(typed))
        return true;
    struct quantity quantity;
    if (!read_quantity(typed, TRY_QUOTA, &quantity, why))
        return false;
    if (decimal_is_zero(&quantity.number))
        return text_refuse(why, "0 could mean no traffic or no quota; write off, or a size such "
                                "as 500M");
    return to_size(&quantity, QUOTA_MAX_BYTES, bytes, why);
}

static bool to_duration(const struct quantity *quantity, uint64_t unit_ns, uint64_t *duration_ns,
                        struct text *why)
{
    *duration_ns = decimal_times(&quantity->number, unit_ns);
    return *duration_ns <= DURATION_MAX_NS || refuse(quantity, "the longest is 24 hours", why);
}

bool parse_burst(struct span typed, struct burst *burst, struct text *why)
{
    *burst = (struct burst){0};
    if (span_is(span_clean(typed), "off"))
        return true;
    if (value_is_off(typed))
        return text_refuse(why, "a burst without an end would lift the limit" TRY_BURST);
    struct quantity quantity;
    if (!read_quantity(typed, TRY_BURST, &quantity, why))
        return false;
    uint64_t unit_ns = span_is(quantity.unit, "m") ? 0 : unit_of_time(quantity.unit);
    if (unit_ns == 0)
        return to_size(&quantity, BURST_MAX_BYTES, &burst->bytes, why);
    return to_duration(&quantity, unit_ns, &burst->duration_ns, why) &&
           (burst->duration_ns > 0 || refuse(&quantity, "it must be more than 0", why));
}

bool parse_duration(struct span typed, uint64_t *duration_ns, struct text *why)
{
    struct quantity quantity;
    if (!read_quantity(typed, TRY_DURATION, &quantity, why))
        return false;
    uint64_t unit_ns = quantity.unit.length == 0 ? NS_PER_S : unit_of_time(quantity.unit);
    if (unit_ns == 0)
        return refuse_unit(&quantity, why);
    return to_duration(&quantity, unit_ns, duration_ns, why);
}

static bool to_scaled(const struct quantity *quantity, uint64_t scale, uint64_t max,
                      uint64_t *scaled, struct text *why)
{
    if (quantity->unit.length > 0)
        return refuse(quantity, "a plain number is expected", why);
    *scaled = decimal_times(&quantity->number, scale);
    if (*scaled == 0 && !decimal_is_zero(&quantity->number))
        return refuse(quantity, "the smallest fraction is 0.000000001", why);
    if (*scaled <= max * scale)
        return true;
    text_add(why, "the most is ");
    text_add_number(why, max);
    return refuse(quantity, "", why);
}

bool parse_count(struct span typed, uint64_t max, uint64_t *count, struct text *why)
{
    struct quantity quantity;
    if (!read_quantity(typed, TRY_COUNT, &quantity, why))
        return false;
    if (!decimal_is_whole(&quantity.number) || decimal_may_be_thousands(&quantity.number))
        return refuse(&quantity, "a whole number is expected", why);
    return to_scaled(&quantity, 1, max, count, why);
}

bool parse_billionths(struct span typed, uint64_t max, uint64_t *billionths, struct text *why)
{
    struct quantity quantity;
    return read_quantity(typed, TRY_FRACTION, &quantity, why) &&
           to_scaled(&quantity, BILLION, max, billionths, why);
}

static const char *pool_name_fault(struct span name)
{
    size_t digits = 0;
    for (size_t i = 0; i < name.length; i++) {
        char byte = name.data[i];
        if (ascii_is_digit(byte))
            digits++;
        else if (!ascii_is_letter(byte) && byte != '_' && byte != '.' && byte != '-')
            return "a pool's name has only letters, digits, \"_\", \".\" and \"-\"";
    }
    if (name.length == 0 || name.length > POOL_NAME_MAX)
        return "a pool's name has 1 to 64 characters";
    if (name.data[0] == '.' || name.data[0] == '-')
        return "a pool's name cannot start with \".\" or \"-\"";
    return digits == name.length ? "a name of digits alone would be taken for a process id" : NULL;
}

bool parse_pool_name(struct span typed, char name[POOL_NAME_MAX + 1], struct text *why)
{
    typed = span_clean(typed);
    const char *fault = pool_name_fault(typed);
    if (fault != NULL) {
        text_add(why, fault);
        return text_refuse(why, "; try backup");
    }
    memcpy(name, typed.data, typed.length);
    name[typed.length] = '\0';
    return true;
}

void text_add_pool(struct text *text, const char *name)
{
    text_add(text, "pool ");
    text_add_quoted(text, name, strlen(name));
}
