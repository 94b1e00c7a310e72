#include "core/rules/rules.h"

#include "core/base/arena.h"
#include "core/base/log.h"
#include "core/policy/entries.h"

#define HIDDEN_WARNINGS_MAX 5

static bool parse_rule(struct span entry, void *list, size_t index, struct text *why)
{
    struct rule *rule = (struct rule *)list + index;
    struct span match;
    return treatment_parse_rule(&rule->treatment, span_clean(entry), &match, why) &&
           match_parse(match, &rule->match, why);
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
    struct match *match = (struct match *)list + index;
    bool is_only = span_take_prefix(&entry, ONLY_PREFIX);
    bool is_parsed = match_parse(entry, match, why);
    match->is_only = is_only;
    return is_parsed;
}

bool exceptions_parse(struct span typed, struct exceptions *exceptions, struct text *why)
{
    const struct list_syntax syntax = {BY_COMMA_TOO, EXCEPTIONS_MAX, parse_exception};
    return entries_parse(typed, &syntax, exceptions->entries, &exceptions->count, why);
}

bool exceptions_free(const struct exceptions *exceptions, const struct endpoint *peer,
                     const struct match **reason)
{
    bool has_only = false;
    *reason = NULL;
    for (size_t i = 0; i < exceptions->count; i++) {
        const struct match *match = &exceptions->entries[i];
        has_only |= match->is_only;
        if (match->is_only ? *reason != NULL || !match_accepts(match, peer)
                           : !match_frees(match, peer))
            continue;
        *reason = match;
        if (!match->is_only)
            return true;
    }
    return has_only && *reason == NULL;
}

bool rules_need_relay(const struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rules->entries[i].treatment.network.is_set)
            return true;
    return false;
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
        if ((bits & sketches[i].mask) == sketches[i].bits && !match_at(order, i)->is_only &&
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
