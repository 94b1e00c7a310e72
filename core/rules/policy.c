#include "core/rules/policy.h"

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

bool policy_find_name(const struct policy *policy,
                      bool (*visit)(const char *pattern, const void *context), const void *context)
{
    size_t first_rule = policy->except.count;
    for (size_t i = 0; i < first_rule + policy->rules.count; i++) {
        const struct match *match = i < first_rule ? &policy->except.entries[i]
                                                   : &policy->rules.entries[i - first_rule].match;
        if (match->kind == MATCH_NAME && (visit == NULL || visit(match->name, context)))
            return true;
    }
    return false;
}
