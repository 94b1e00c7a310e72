// The STATS line.
#ifndef CORE_REPORT_H
#define CORE_REPORT_H

#include "core/throttle.h"

// Room for either form, with every rule.
#define REPORT_MAX ((size_t)512 * 1024)

struct retry_counts {
    uint64_t attempts;
    uint64_t retries;
    uint64_t refusals;
};

struct report {
    const struct throttle *throttle;
    const char *program;
    uint64_t pid;
    const struct retry_counts *retry; // NULL when the budget is off
};

// Each adds one line, with its newline.
void report_json(const struct report *report, struct text *text);
void report_readable(const struct report *report, struct text *text);

#endif
