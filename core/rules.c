#include "core/rules.h"

#include "core/entries.h"
#include "core/log.h"
#include "core/values.h"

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

static void add_entry(struct text *text, const char *kind, size_t index, const struct match *match)
{
    text_add(text, kind);
    text_add_number(text, index + 1);
    text_add(text, " (");
    match_describe(match, text);
    text_add(text, ")");
}

static bool warn_if_covered(const struct rules *rules, size_t hidden, const char *kind,
                            size_t index, const struct match *cover)
{
    if (!match_covers(cover, &rules->entries[hidden].match))
        return false;
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    add_entry(&text, "rule ", hidden, &rules->entries[hidden].match);
    text_add(&text, " never applies: it is hidden by ");
    add_entry(&text, kind, index, cover);
    text_add(&text, ", which is checked first");
    log_line(LEVEL_WARN, text.data);
    return true;
}

static bool warn_if_hidden(const struct rules *rules, const struct exceptions *exceptions,
                           size_t index)
{
    for (size_t i = 0; i < exceptions->count; i++)
        if (warn_if_covered(rules, index, "exception ", i, &exceptions->entries[i]))
            return true;
    for (size_t i = 0; i < index; i++)
        if (warn_if_covered(rules, index, "rule ", i, &rules->entries[i].match))
            return true;
    return false;
}

void rules_warn_hidden(const struct rules *rules, const struct exceptions *exceptions)
{
    if (!log_enabled(LEVEL_WARN))
        return;
    size_t warnings = 0;
    for (size_t i = 0; i < rules->count; i++) {
        if (warnings == HIDDEN_WARNINGS_MAX) {
            log_line(LEVEL_WARN, "more rules may be hidden; the rest were not checked");
            return;
        }
        warnings += warn_if_hidden(rules, exceptions, i);
    }
}
