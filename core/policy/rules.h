// RULES and EXCEPT: which limit a peer gets.
#ifndef CORE_POLICY_RULES_H
#define CORE_POLICY_RULES_H

#include "core/base/limit.h"
#include "core/policy/match.h"

#define RULES_MAX 1024
#define EXCEPTIONS_MAX 1024

struct rule {
    struct match match;
    uint64_t rate[DIRECTIONS];
};

struct rules {
    struct rule *entries; // room for RULES_MAX
    size_t count;
};

struct exceptions {
    struct match *entries; // room for EXCEPTIONS_MAX
    size_t count;
};

bool rules_parse(struct span typed, struct rules *rules, struct text *why);
bool exceptions_parse(struct span typed, struct exceptions *exceptions, struct text *why);

// Logs a warning for rules that an exception or an earlier rule keeps from ever matching.
void rules_warn_hidden(const struct rules *rules, const struct exceptions *exceptions);

#endif
