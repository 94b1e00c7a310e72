#include "core/network/network.h"

#include "core/policy/decimal.h"
#include "core/policy/values.h"

#define TRY_TIME "; try 100ms"
#define TRY_LOSS "; try 1.5%"
#define DEVTOOLS "Chrome DevTools"
#define WEBPAGETEST "WebPageTest"

const struct preset presets[PRESET_COUNT] = {
    {"3g", {500, 500}, 400, DEVTOOLS},        {"slow-4g", {750, 1600}, 150, DEVTOOLS},
    {"fast-4g", {1500, 9000}, 60, DEVTOOLS},  {"dialup", {30, 49}, 120, WEBPAGETEST},
    {"edge", {200, 240}, 840, WEBPAGETEST},   {"dsl", {384, 1500}, 50, WEBPAGETEST},
    {"cable", {1000, 5000}, 28, WEBPAGETEST},
};

uint64_t preset_rate(const struct preset *preset, enum direction direction)
{
    return preset->kbit_per_s[direction] * UINT64_C(1000) / 8;
}

static bool is_off(struct span typed)
{
    return span_is(span_clean(typed), "off") || span_is(span_clean(typed), "none");
}

// Whether it is a number other than 0, without a unit.
static bool is_bare(struct span typed, struct decimal *number)
{
    typed = span_clean(typed);
    return decimal_take(&typed, number) == DECIMAL_OK && typed.length == 0 &&
           !decimal_is_zero(number);
}

static void add_reading(struct text *why, const char *before, const struct decimal *number,
                        const char *after)
{
    text_add(why, before);
    text_add_billionths(why, decimal_times(number, BILLION));
    text_add(why, after);
}

static bool parse_time(struct network *network, int64_t *time_ns, struct span typed,
                       struct text *why)
{
    struct decimal number;
    uint64_t parsed_ns = 0;
    if (is_bare(typed, &number)) {
        add_reading(why, "a bare number is ambiguous; write ", &number, "ms");
        add_reading(why, " or ", &number, "s");
        return false;
    }
    if (!is_off(typed) && !parse_duration(typed, &parsed_ns, why))
        return false;
    if (parsed_ns > LATENCY_MAX_NS)
        return text_refuse(why, "the longest is 60s" TRY_TIME);
    *time_ns = (int64_t)parsed_ns;
    network->is_set |= !is_off(typed);
    return true;
}

bool network_parse_latency(struct network *network, struct span typed, struct text *why)
{
    return parse_time(network, &network->conditions.latency_ns, typed, why);
}

bool network_parse_jitter(struct network *network, struct span typed, struct text *why)
{
    return parse_time(network, &network->conditions.jitter_ns, typed, why);
}

static bool refuse_bare_loss(const struct decimal *number, struct text *why)
{
    if (decimal_times(number, BILLION) > 100 * BILLION)
        return text_refuse(why, "the most is 100%" TRY_LOSS);
    add_reading(why, "without % it is ambiguous; write ", number, "%");
    if (decimal_times(number, BILLION) <= BILLION) {
        text_add(why, " or ");
        text_add_billionths(why, decimal_times(number, 100 * BILLION));
        text_add(why, "%");
    }
    return false;
}

bool network_parse_loss(struct network *network, struct span typed, struct text *why)
{
    struct decimal number;
    if (is_off(typed)) {
        network->conditions.loss_billionths = 0;
        return true;
    }
    if (is_bare(typed, &number))
        return refuse_bare_loss(&number, why);
    typed = span_clean(typed);
    span_take_suffix(&typed, "%");
    enum decimal_status status = decimal_take(&typed, &number);
    if (status == DECIMAL_LONE_COMMA)
        return text_refuse(why, "the comma is ambiguous; write a point, as in 1.5%");
    if (status != DECIMAL_OK || span_trim(typed).length > 0)
        return text_refuse(why, "a share from 0% to 100% is expected" TRY_LOSS);
    uint64_t billionths = decimal_times(&number, LOSS_TOTAL / 100);
    if (billionths > LOSS_TOTAL)
        return text_refuse(why, "the most is 100%" TRY_LOSS);
    if (billionths == 0 && !decimal_is_zero(&number))
        return text_refuse(why, "the least is 0.0000001%" TRY_LOSS);
    network->conditions.loss_billionths = (uint32_t)billionths;
    network->is_set = true;
    return true;
}

bool network_parse_seed(struct network *network, struct span typed, struct text *why)
{
    network->has_seed = !is_off(typed) && !span_is(span_clean(typed), "random");
    return !network->has_seed || parse_count(typed, UINT64_MAX - 1, &network->seed, why);
}

const struct preset *network_find_preset(struct span typed)
{
    for (const struct preset *preset = presets; preset < presets + PRESET_COUNT; preset++)
        if (span_is(span_clean(typed), preset->name))
            return preset;
    return NULL;
}

bool network_is_among_rates(struct span typed)
{
    for (struct span word; typed.length > 0;) {
        span_split(typed, " \t\r\n=,:;", &word, &typed);
        if (span_is(span_clean(word), "3g"))
            return true;
    }
    return false;
}

bool network_parse_preset(struct network *network, uint64_t rate[DIRECTIONS], struct span typed,
                          struct text *why)
{
    network->preset = 0;
    if (is_off(typed))
        return true;
    const struct preset *preset = network_find_preset(typed);
    if (preset != NULL) {
        network->preset = (unsigned)(preset - presets) + 1;
        network->is_set = true;
        network->conditions.latency_ns = preset->latency_ms * NS_PER_MS;
        rate[UP] = preset_rate(preset, UP);
        rate[DOWN] = preset_rate(preset, DOWN);
        return true;
    }
    for (unsigned i = 0; i < PRESET_COUNT; i++) {
        text_add(why, i == 0 ? "no such preset; write " : i + 1 < PRESET_COUNT ? ", " : " or ");
        text_add(why, presets[i].name);
    }
    return false;
}

bool network_names_preset(struct span typed)
{
    return span_clean(typed).length > 0 && !is_off(typed);
}

void network_describe(const struct network *network, struct text *text)
{
    const struct conditions *conditions = &network->conditions;
    if (conditions->is_offline)
        text_add(text, network->is_set ? "offline; " : "offline");
    if (!network->is_set) {
        text_add(text, conditions->is_offline ? "" : "none");
        return;
    }
    if (network->preset != 0) {
        text_add(text, presets[network->preset - 1].name);
        text_add(text, ", ");
    }
    text_add(text, "latency ");
    text_add_duration(text, (uint64_t)conditions->latency_ns);
    if (conditions->jitter_ns > 0) {
        text_add(text, ", jitter ");
        text_add_duration(text, (uint64_t)conditions->jitter_ns);
    }
    if (conditions->loss_billionths > 0) {
        text_add(text, ", loss ");
        text_add_billionths(text, conditions->loss_billionths * UINT64_C(100));
        text_add(text, "%");
    }
    if (network->has_seed) {
        text_add(text, ", seed ");
        text_add_number(text, network->seed);
    }
}
