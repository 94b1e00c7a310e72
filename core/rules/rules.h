// RULES, EXCEPT and ONLY: which limit and which network a peer gets.
#ifndef CORE_RULES_RULES_H
#define CORE_RULES_RULES_H

#include "core/network/treatment.h"
#include "core/policy/match.h"

#define RULES_MAX 1024
#define EXCEPTIONS_MAX 1024

struct rule {
    struct match match;
    struct treatment treatment;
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

// ONLY travels with EXCEPT, as entries that start with this.
#define ONLY_PREFIX "only "

bool exceptions_parse(struct span typed, struct exceptions *exceptions, struct text *why);

// `*reason` is the entry that decided, or NULL.
bool exceptions_free(const struct exceptions *exceptions, const struct endpoint *peer,
                     const struct match **reason);

bool rules_need_relay(const struct rules *rules);

// Logs a warning for rules that an exception or an earlier rule keeps from ever matching.
void rules_warn_hidden(const struct rules *rules, const struct exceptions *exceptions);

#endif
