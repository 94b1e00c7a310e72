// What to limit and when: RULES, EXCEPT and SCHEDULE, parsed.
#ifndef CORE_RULES_POLICY_H
#define CORE_RULES_POLICY_H

#include "core/network/treatment.h"
#include "core/policy/match.h"
#include "core/policy/schedule.h"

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

// Bytes in each of the three texts, without the NUL. Linux passes no variable over 128 KiB.
#define POLICY_TEXT_MAX ((size_t)120 * 1024)

// NULL or "" for none.
struct policy_text {
    const char *rules;
    const char *except;
    const char *schedule;
};

// It points into itself, so it cannot be copied. It is large, but only the part in use is ever
// touched: keep it in static or mapped memory. All zeros is the empty policy.
struct policy {
    struct rules rules;
    struct exceptions except;
    struct schedule schedule;
    struct {
        struct rule rules[RULES_MAX];
        struct match except[EXCEPTIONS_MAX];
        struct schedule_entry schedule[SCHEDULE_MAX];
    } room;
};

enum {
    POLICY_EXEMPT = -2,
    POLICY_NO_RULE = -1,
};

bool rules_parse(struct span typed, struct rules *rules, struct text *why);

// ONLY travels with EXCEPT, as entries that start with this.
#define ONLY_PREFIX "only "

bool exceptions_parse(struct span typed, struct exceptions *exceptions, struct text *why);

// `*reason` is the entry that decided, or NULL.
bool exceptions_free(const struct exceptions *exceptions, const struct endpoint *peer,
                     const struct match **reason);

// Whether ONLY is given, and has none of the ports of this match.
bool exceptions_leave_out(const struct exceptions *exceptions, const struct match *match);

bool rules_need_relay(const struct rules *rules);

void policy_clear(struct policy *policy);

// Keeps no pointer to `text`, and logs nothing.
bool policy_parse(struct policy *policy, const struct policy_text *text, struct text *why);

// The index of the first rule that matches, POLICY_NO_RULE or POLICY_EXEMPT.
int policy_lookup(const struct policy *policy, const struct endpoint *endpoint);

// Visits each match that is a host name, until `visit` returns true. Returns whether it did. With
// NULL, the first will do.
bool policy_find_name(const struct policy *policy,
                      bool (*visit)(const char *pattern, const void *context), const void *context);

// Logs a warning for rules that an exception or an earlier rule keeps from ever matching.
void policy_warn_hidden(const struct policy *policy);

#endif
