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
    struct conditions *conditions = &network->conditions;
    struct span up;
    struct span down;
    int64_t up_ns = 0;
    int64_t down_ns = 0;
    conditions->lean_ns = 0;
    if (!span_split(span_clean(typed), ":", &up, &down))
        return parse_time(network, &conditions->latency_ns, typed, why);
    if (!parse_time(network, &up_ns, up, why) || !parse_time(network, &down_ns, down, why))
        return false;
    conditions->latency_ns = up_ns + down_ns;
    conditions->lean_ns = up_ns - down_ns;
    return conditions->latency_ns <= LATENCY_MAX_NS ||
           text_refuse(why, "the longest is 60s, for both ways together");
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

static bool parse_share(uint32_t *share, struct span typed, struct text *why)
{
    struct decimal number;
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
    *share = (uint32_t)billionths;
    return true;
}

bool network_parse_loss(struct network *network, struct span typed, struct text *why)
{
    struct span ways[DIRECTIONS];
    if (!span_split(span_clean(typed), ":", &ways[UP], &ways[DOWN]))
        ways[DOWN] = ways[UP];
    for (int way = UP; way < DIRECTIONS; way++) {
        uint32_t *loss = &network->conditions.loss_billionths[way];
        *loss = 0;
        if (!is_off(ways[way]) && !parse_share(loss, ways[way], why))
            return false;
        network->is_set |= !is_off(ways[way]);
    }
    return true;
}

bool network_parse_fault(struct network *network, struct span typed, struct text *why)
{
    bool is_parsed = fault_parse(&network->fault, typed, why);
    network->is_set |= network->fault.kind != FAULT_NONE;
    return is_parsed;
}

bool network_parse_fault_share(struct network *network, struct span typed, struct text *why)
{
    uint32_t share = LOSS_TOTAL;
    bool is_parsed = parse_share(&share, typed, why);
    network->spared_billionths = LOSS_TOTAL - share;
    return is_parsed;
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
    for (struct span word, before = {0}; typed.length > 0;) {
        span_split(typed, " \t\r\n=,:;", &word, &typed);
        if (span_is(span_clean(word), "3g") && !span_is(before, "network"))
            return true;
        before = word.length > 0 ? word : before;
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
        network->conditions.lean_ns = 0;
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

uint64_t network_print(const struct network *network)
{
    const struct conditions *conditions = &network->conditions;
    const uint64_t parts[] = {(uint64_t)conditions->latency_ns,  (uint64_t)conditions->lean_ns,
                              (uint64_t)conditions->jitter_ns,   conditions->loss_billionths[UP],
                              conditions->loss_billionths[DOWN], fault_pack(network->fault),
                              network->spared_billionths};
    struct dice print = {0};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        print = dice_for(print, parts[i]);
    return print.key;
}

void latency_describe(const struct conditions *conditions, struct text *text)
{
    if (conditions->lean_ns == 0) {
        text_add_duration(text, (uint64_t)conditions->latency_ns);
        return;
    }
    text_add_duration(text, (uint64_t)conditions_twice_ns(conditions, UP) / 2);
    text_add(text, ":");
    text_add_duration(text, (uint64_t)conditions_twice_ns(conditions, DOWN) / 2);
}

void share_describe(uint32_t billionths, struct text *text)
{
    text_add_billionths(text, billionths * UINT64_C(100));
    text_add(text, "%");
}

void loss_describe(const struct conditions *conditions, struct text *text)
{
    share_describe(conditions->loss_billionths[UP], text);
    if (conditions->loss_billionths[DOWN] != conditions->loss_billionths[UP]) {
        text_add(text, ":");
        share_describe(conditions->loss_billionths[DOWN], text);
    }
}

static void describe_fault(const struct network *network, struct text *text)
{
    if (network->fault.kind == FAULT_NONE)
        return;
    text_add(text, ", fault ");
    fault_describe(network->fault, text);
    if (network->spared_billionths > 0) {
        text_add(text, " for ");
        share_describe(LOSS_TOTAL - network->spared_billionths, text);
    }
}

void network_describe(const struct network *network, struct text *text)
{
    const struct conditions *conditions = &network->conditions;
    if (conditions->is_offline)
        text_add(text, network->is_set ? "offline; " : "offline");
    if (!network->is_set) {
        text_add(text, conditions->is_offline ? "" : network->has_rules ? "by rules" : "none");
        return;
    }
    if (network->preset != 0) {
        text_add(text, presets[network->preset - 1].name);
        text_add(text, ", ");
    }
    text_add(text, "latency ");
    latency_describe(conditions, text);
    if (conditions->jitter_ns > 0) {
        text_add(text, ", jitter ");
        text_add_duration(text, (uint64_t)conditions->jitter_ns);
    }
    if (conditions_have_loss(conditions)) {
        text_add(text, ", loss ");
        loss_describe(conditions, text);
    }
    describe_fault(network, text);
    if (network->has_seed) {
        text_add(text, ", seed ");
        text_add_number(text, network->seed);
    }
}
