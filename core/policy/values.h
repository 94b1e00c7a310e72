// Parsers for single values, as people type them.
//
// Each ignores blanks and quotes around the value. On a bad value it returns false and adds
// the reason and a good example to `why`; the caller says whose value it was:
//
//     value_blame(&why, "--rate", typed);
//     if (!parse_rate_pair(span_of(typed), PAUSE_ALLOWED, rate, &why)) ...
#ifndef CORE_POLICY_VALUES_H
#define CORE_POLICY_VALUES_H

#include "core/base/limit.h"
#include "core/base/span.h"
#include "core/base/text.h"
#include "core/policy/endpoint.h"

#define POOL_NAME_MAX 64
#define BILLION UINT64_C(1000000000)
#define BURST_MAX_BYTES (UINT64_C(1) << 40)
#define DURATION_MAX_NS (86400 * NS_PER_S)
#define QUOTA_MAX_BYTES (UINT64_C(1) << 62)

enum rate_syntax {
    RATE_PLAIN = 0,
    PAUSE_ALLOWED = 1, // "pause" gives RATE_PAUSED
    UNIT_REQUIRED = 2, // a bare number other than 0 is ambiguous
    ZERO_REFUSED = 4,  // 0 could mean "no limit" or "no traffic"
    AUTO_ALLOWED = 8,  // "auto" gives RATE_AUTO
};

// Adds `NAME="typed": `.
void value_blame(struct text *why, const char *name, const char *typed);

// `syntax` is a set of enum rate_syntax. "0", "off" and "unlimited" give RATE_UNLIMITED.
bool parse_rate(struct span typed, unsigned syntax, uint64_t *rate, struct text *why);

// "RATE" for both directions, or "UP:DOWN".
bool parse_rate_pair(struct span typed, unsigned syntax, uint64_t rate[DIRECTIONS],
                     struct text *why);

// Exactly, in a form that parse_rate_pair reads under any syntax: "524288B:off".
void spell_rate_pair(const uint64_t rate[DIRECTIONS], struct text *text);

bool value_is_off(struct span typed);

// For these two, "off" is the same as not set, and the number 0 is refused.
bool parse_quota(struct span typed, uint64_t *bytes, struct text *why);
bool parse_burst(struct span typed, struct burst *burst, struct text *why);
bool parse_duration(struct span typed, uint64_t *duration_ns, struct text *why);

// A whole number up to `max`; and one with a fraction, up to `max` wholes.
bool parse_count(struct span typed, uint64_t max, uint64_t *count, struct text *why);
bool parse_billionths(struct span typed, uint64_t max, uint64_t *billionths, struct text *why);

bool parse_pool_name(struct span typed, char name[POOL_NAME_MAX + 1], struct text *why);

// `pool "NAME"`
void text_add_pool(struct text *text, const char *name);

// "192.0.2.1:443" or "[2001:db8::1]:443". Without a port, the port is 0. The transport is TCP
// unless "udp:" comes first.
bool parse_endpoint(struct span typed, struct endpoint *endpoint, struct text *why);

// Whether a rate, or either half of a pair, is a number from 1 to 32767 without a unit. Users of
// trickle and rsync mean KiB by that.
bool rate_is_small_and_bare(struct span typed);

#endif
