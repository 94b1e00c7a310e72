#include "core/policy/rules.h"

#include "core/base/arena.h"
#include "core/base/log.h"
#include "core/policy/entries.h"
#include "core/policy/values.h"

#define HIDDEN_WARNINGS_MAX 5

static bool parse_rule(struct span entry, void *list, size_t index, struct text *why)
{
    struct rule *rule = (struct rule *)list + index;
    struct span match;
    struct span rate;
    if (!span_split(span_clean(entry), "=", &match, &rate))
        return text_refuse(why, "a rule is MATCH=RATE; try 10.0.0.0/8=2M");
    if (span_count(rate, '=') > 0)
        return text_refuse(why, "rules are separated by \";\" or new lines; try lan=10M;:443=1M");
    return match_parse(match, &rule->match, why) &&
           parse_rate_pair(rate, RATE_PLAIN, rule->rate, why);
}

bool rules_parse(struct span typed, struct rules *rules, struct text *why)
{
    const struct list_syntax syntax = {BY_SEMICOLON, RULES_MAX, parse_rule};
    return entries_parse(typed, &syntax, rules->entries, &rules->count, why);
}

static bool parse_exception(struct span entry, void *list, size_t index, struct text *why)
{
    if (span_count(entry, '=') > 0)
        return text_refuse(why, "an exception takes no rate; try lan,loopback");
    return match_parse(entry, (struct match *)list + index, why);
}

bool exceptions_parse(struct span typed, struct exceptions *exceptions, struct text *why)
{
    const struct list_syntax syntax = {BY_COMMA_TOO, EXCEPTIONS_MAX, parse_exception};
    return entries_parse(typed, &syntax, exceptions->entries, &exceptions->count, why);
}

// The exceptions and then the rules, in the order in which they are checked.
struct order {
    const struct rules *rules;
    const struct exceptions *exceptions;
    struct sketch *sketches;
};

static const struct match *match_at(const struct order *order, size_t place)
{
    size_t first_rule = order->exceptions->count;
    return place < first_rule ? &order->exceptions->entries[place]
                              : &order->rules->entries[place - first_rule].match;
}

static void add_entry(struct text *text, const struct order *order, size_t place)
{
    size_t first_rule = order->exceptions->count;
    text_add(text, place < first_rule ? "exception " : "rule ");
    text_add_number(text, (place < first_rule ? place : place - first_rule) + 1);
    text_add(text, " (");
    match_describe(match_at(order, place), text);
    text_add(text, ")");
}

// The first entry that covers this one, which may be itself.
static size_t find_cover(const struct order *order, size_t place)
{
    const struct sketch *sketches = order->sketches;
    uint64_t bits = sketches[place].bits;
    for (size_t i = 0; i < place; i++)
        if ((bits & sketches[i].mask) == sketches[i].bits &&
            match_covers(match_at(order, i), match_at(order, place)))
            return i;
    return place;
}

static bool warn_if_hidden(const struct order *order, size_t place)
{
    size_t cover = find_cover(order, place);
    if (cover == place)
        return false;
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    add_entry(&text, order, place);
    text_add(&text, " never applies: it is hidden by ");
    add_entry(&text, order, cover);
    text_add(&text, ", which is checked first");
    log_line(LEVEL_WARN, text.data);
    return true;
}

void rules_warn_hidden(const struct rules *rules, const struct exceptions *exceptions)
{
    size_t count = exceptions->count + rules->count;
    if (!log_enabled(LEVEL_WARN) || rules->count == 0 || count == 1)
        return;
    struct order order = {rules, exceptions, arena_map(count * sizeof(struct sketch))};
    if (order.sketches == NULL)
        return;
    for (size_t place = 0; place < count; place++)
        order.sketches[place] = match_sketch(match_at(&order, place));
    size_t place = exceptions->count;
    for (size_t warnings = 0; place < count && warnings < HIDDEN_WARNINGS_MAX; place++)
        warnings += warn_if_hidden(&order, place);
    if (place < count)
        log_line(LEVEL_WARN, "more rules may be hidden; the rest were not checked");
    arena_unmap(order.sketches, count * sizeof(struct sketch));
}
