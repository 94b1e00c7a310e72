// A pool's rules as they are now: those of its text, and what has been set and unset since.
//
// A rule is known by a number. Those of the text come first, and then one for each live slot. A
// peer is tried against the exceptions, then new rules from the latest, and then those of the text.
#ifndef CORE_THROTTLE_RULE_BOOK_H
#define CORE_THROTTLE_RULE_BOOK_H

#include "core/throttle/pool_state.h"

#define RULE_NUMBERS_MAX (RULES_MAX + LIVE_RULES_MAX)

struct rule_book {
    const struct policy *policy;
    struct pool_state *pool_state;
};

// Every number is below this, and it never falls.
size_t book_size(struct rule_book book);

// A number, POLICY_NO_RULE or POLICY_EXEMPT.
int book_look_up(struct rule_book book, const struct endpoint *peer);

enum rule_standing {
    RULE_ABSENT, // no rule has this number
    RULE_UNSET,
    RULE_IN_FORCE,
};

enum rule_standing book_read(struct rule_book book, size_t number, struct rule *rule);

// Whether the rule has a rate of its own, in place of the main one. False for POLICY_NO_RULE.
bool book_gives_rate(struct rule_book book, int number, enum direction direction);

// One for each direction.
struct rate_source *book_sources(struct rule_book book, size_t number);

// Also for POLICY_NO_RULE. NULL for a rule that has none.
struct rule_tally *book_tally(struct rule_book book, int number);

// What peers under that rule get, or under POLICY_NO_RULE. It leaves out outages by match.
struct network book_network(struct rule_book book, int number);

// Outages and resets hold for every peer that they match, whatever its rule.
bool book_is_offline(struct rule_book book, const struct endpoint *peer);
int64_t book_reset_ns(struct rule_book book, const struct endpoint *peer);

// False unless the slot holds an outage.
bool book_read_outage(struct rule_book book, size_t slot, struct match *match);

// As policy_find_name.
bool book_find_name(struct rule_book book, bool (*visit)(const char *pattern, const void *context),
                    const void *context);
bool book_name_has_matched(struct rule_book book, const char *pattern);

// For the two files that implement it.
size_t book_slots_used(struct rule_book book);
struct match book_slot_match(const struct live_rule *slot);

// rule_book_edit.c. Those that return a bool fail if no slot is free. Afterwards the caller
// announces the change on every source.

// Lays `change` over the rule with that match, or makes one.
bool book_set(struct rule_book book, const struct match *match, const struct treatment *change,
              int64_t now_ns);

// The rule in force with just that match, or POLICY_NO_RULE.
int book_find(struct rule_book book, const struct match *match);

bool book_unset(struct rule_book book, const struct match *match, int64_t now_ns);
bool book_go_offline(struct rule_book book, const struct match *match, int64_t now_ns);
bool book_reset(struct rule_book book, const struct match *match, int64_t now_ns);

// Ends the outages that `match` covers, or all with NULL. Returns how many.
unsigned book_go_online(struct rule_book book, const struct match *match);

// Has relays look at their connections again.
void book_tell_relays(struct rule_book book);

#endif
