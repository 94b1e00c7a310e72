// What a pool holds about its rules beyond their text: those that were set while it runs, outages
// and resets for some of its peers, and what each rule has met.
//
// Part of the shared pool's stored layout, under the same terms as the pool state.
#ifndef CORE_THROTTLE_LIVE_RULES_H
#define CORE_THROTTLE_LIVE_RULES_H

#include "core/network/network_state.h"
#include "core/policy/match.h"
#include "core/supply/rate_source.h"

#define LIVE_RULES_MAX 32
#define TALLIED_RULES_MAX 200 // of those in the text
#define NAME_MARK_WORDS 32

// A relay counts these.
struct rule_tally {
    _Alignas(8) _Atomic uint64_t bytes[DIRECTIONS]; // those that the rule's sources do not count
    _Atomic uint32_t connections;
    _Atomic uint32_t failed_connects;
    _Atomic uint32_t faults;
    uint32_t reserved;
};

// The bits of a slot's `state`.
#define LIVE_IS_CLAIMED 1U
#define LIVE_HAS_MATCH 2U
#define LIVE_IS_RULE 4U
#define LIVE_WAS_UNSET 8U
#define LIVE_IS_OFFLINE 16U

// All that has been said about one match. Where a rule in the text has that match, the slot changes
// that rule, which keeps its place, its sources and its tally.
struct live_rule {
    _Alignas(8) _Atomic uint32_t state;
    _Atomic uint32_t order;    // higher is later
    _Atomic uint32_t replaces; // that rule's position from 1, or 0
    _Atomic uint32_t named;    // as in struct treatment
    _Atomic int64_t reset_ns;  // connections from before this are reset
    struct network_state network;
    struct rate_source sources[DIRECTIONS];
    struct rule_tally tally;
    struct match match;
};

struct live_rules {
    _Alignas(8) _Atomic uint32_t generation; // moves on when a peer may have got another rule
    _Atomic uint32_t news;                   // and after any change that a relay has to act on
    _Atomic uint32_t slots_used;
    _Atomic uint32_t drawn_seed;                  // where none was given; 0 until it is needed
    _Atomic uint32_t name_marks[NAME_MARK_WORDS]; // a bit for the hash of each name that matched
    struct rule_tally rest;                       // of peers under no rule
    struct live_rule slots[LIVE_RULES_MAX];
    struct rule_tally tallies[TALLIED_RULES_MAX];
};

#endif
