#include "core/rules/policy.h"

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

bool exceptions_leave_out(const struct exceptions *exceptions, const struct match *match)
{
    bool has_only = false;
    for (size_t i = 0; i < exceptions->count; i++) {
        const struct match *entry = &exceptions->entries[i];
        if (entry->is_only && entry->port_low <= match->port_high &&
            match->port_low <= entry->port_high)
            return false;
        has_only |= entry->is_only;
    }
    return has_only;
}

bool rules_need_relay(const struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rules->entries[i].treatment.network.is_set)
            return true;
    return false;
}

void policy_clear(struct policy *policy)
{
    policy->rules = (struct rules){.entries = policy->room.rules};
    policy->except = (struct exceptions){.entries = policy->room.except};
    policy->schedule = (struct schedule){.entries = policy->room.schedule};
}

bool policy_parse(struct policy *policy, const struct policy_text *text, struct text *why)
{
    policy_clear(policy);
    if (rules_parse(span_of(text->rules), &policy->rules, why) &&
        exceptions_parse(span_of(text->except), &policy->except, why) &&
        schedule_parse(span_of(text->schedule), &policy->schedule, why))
        return true;
    policy_clear(policy);
    return false;
}

int policy_lookup(const struct policy *policy, const struct endpoint *endpoint)
{
    const struct match *reason;
    if (exceptions_free(&policy->except, endpoint, &reason))
        return POLICY_EXEMPT;
    for (size_t i = 0; i < policy->rules.count; i++)
        if (match_accepts(&policy->rules.entries[i].match, endpoint))
            return (int)i;
    return POLICY_NO_RULE;
}

// Places count through the exceptions and then the rules, in the order in which they are checked.
static const struct match *match_at(const struct policy *policy, size_t place)
{
    size_t first_rule = policy->except.count;
    return place < first_rule ? &policy->except.entries[place]
                              : &policy->rules.entries[place - first_rule].match;
}

bool policy_find_name(const struct policy *policy,
                      bool (*visit)(const char *pattern, const void *context), const void *context)
{
    for (size_t place = 0; place < policy->except.count + policy->rules.count; place++) {
        const struct match *match = match_at(policy, place);
        if (match->kind == MATCH_NAME && (visit == NULL || visit(match->name, context)))
            return true;
    }
    return false;
}

static void add_entry(struct text *text, const struct policy *policy, size_t place)
{
    size_t first_rule = policy->except.count;
    text_add(text, place < first_rule ? "exception " : "rule ");
    text_add_number(text, (place < first_rule ? place : place - first_rule) + 1);
    text_add(text, " (");
    match_describe(match_at(policy, place), text);
    text_add(text, ")");
}

// The first entry that covers this one, which may be itself.
static size_t find_cover(const struct policy *policy, const struct sketch *sketches, size_t place)
{
    uint64_t bits = sketches[place].bits;
    for (size_t i = 0; i < place; i++)
        if ((bits & sketches[i].mask) == sketches[i].bits && !match_at(policy, i)->is_only &&
            match_covers(match_at(policy, i), match_at(policy, place)))
            return i;
    return place;
}

static bool warn_if_hidden(const struct policy *policy, const struct sketch *sketches, size_t place)
{
    size_t cover = find_cover(policy, sketches, place);
    if (cover == place && !exceptions_leave_out(&policy->except, match_at(policy, place)))
        return false;
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    add_entry(&text, policy, place);
    if (cover == place) {
        text_add(&text, " never applies: ONLY leaves out its ports");
    } else {
        text_add(&text, " never applies: it is hidden by ");
        add_entry(&text, policy, cover);
        text_add(&text, ", which is checked first");
    }
    log_line(LEVEL_WARN, text.data);
    return true;
}

void policy_warn_hidden(const struct policy *policy)
{
    size_t count = policy->except.count + policy->rules.count;
    if (!log_enabled(LEVEL_WARN) || policy->rules.count == 0 || count == 1)
        return;
    struct sketch *sketches = arena_map(count * sizeof *sketches);
    if (sketches == NULL)
        return;
    for (size_t place = 0; place < count; place++)
        sketches[place] = match_sketch(match_at(policy, place));
    size_t place = policy->except.count;
    for (size_t warnings = 0; place < count && warnings < HIDDEN_WARNINGS_MAX; place++)
        warnings += warn_if_hidden(policy, sketches, place);
    if (place < count)
        log_line(LEVEL_WARN, "more rules may be hidden; the rest were not checked");
    arena_unmap(sketches, count * sizeof *sketches);
}
