#include "core/policy/policy.h"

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
    for (size_t i = 0; i < policy->except.count; i++)
        if (match_accepts(&policy->except.entries[i], endpoint))
            return POLICY_EXEMPT;
    for (size_t i = 0; i < policy->rules.count; i++)
        if (match_accepts(&policy->rules.entries[i].match, endpoint))
            return (int)i;
    return POLICY_NO_RULE;
}
