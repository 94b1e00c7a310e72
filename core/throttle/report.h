// The STATS line.
#ifndef CORE_THROTTLE_REPORT_H
#define CORE_THROTTLE_REPORT_H

#include "core/retry/retry.h"
#include "core/throttle/throttle.h"

// Room for either form, with every rule.
#define REPORT_MAX ((size_t)512 * 1024)

struct report {
    const struct throttle *throttle;
    const char *program;
    uint64_t pid;
    const struct retry_counts *retry; // NULL when the budget is off
};

// Each adds one line, with its newline.
void report_json(const struct report *report, struct text *text);
void report_readable(const struct report *report, struct text *text);

// Parts of the line, for whoever shows a pool.

extern const char direction_names[DIRECTIONS][5];

// A limit and the traffic under it.
struct tally {
    uint64_t rate; // or RATE_UNLIMITED, RATE_PAUSED
    bool paused;   // by hand, or by the rate
    uint64_t bytes;
    uint64_t waited_ns;
};

struct tally tally_of(const struct rate_source *source);

// Takes the source's limit, where that is narrower.
void tally_narrow(struct tally *tally, const struct rate_source *source);

// `"up":{...}`, and ` up 7 B (limit 1 KiB/s)`.
void report_json_direction(struct text *text, enum direction direction, struct tally tally);
void report_readable_direction(struct text *text, enum direction direction, struct tally tally);

// `"limit":1024,"paused":false,"bytes":7,"waited_ms":0`, without braces. The limit is null when
// there is none, and 0 while a timetable pauses.
void report_json_tally(struct tally tally, struct text *text);

// `"rules":[{"match":"lan","up":{...},"down":{...}}]` and
// `"quota":{"limit":9,"used":7,"left":2}`. Without rules or a quota they give `[]` and `null`.
void report_json_rules(struct rule_book book, struct text *text);
void report_json_quota(const struct quota *quota, struct text *text);
void report_json_quota_figures(const struct quota *quota, struct text *text); // without braces

// "up" and "down", each with its "bytes".
void report_json_bytes(struct text *text, const uint64_t bytes[DIRECTIONS]);

// The array "peers". Each takes at most this much.
#define REPORT_PEER_SIZE 160
void report_json_peers(struct text *text, const struct peer_sum *peers, size_t count);

#endif
