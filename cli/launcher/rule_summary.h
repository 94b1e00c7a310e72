// The part of --summary that says what each rule has met. A pool counts for all its jobs, so this
// is what was added while the command ran.
#ifndef CLI_LAUNCHER_RULE_SUMMARY_H
#define CLI_LAUNCHER_RULE_SUMMARY_H

#include "cli/launcher/launcher.h"
#include "core/throttle/rule_book.h"

#define RULE_SUMMARY_POOLS 2 // the job's own limits, and the pool that it named
#define RULE_SUMMARY_MAX ((size_t)RULE_SUMMARY_POOLS * (RULE_NUMBERS_MAX + 1) * 320)

// Counts from now on.
void rule_summary_start(const struct job *job);

// They add nothing for a job with neither rules nor a slow network. The first adds the keys "seed"
// and "rules".
void rule_summary_add_json(const struct job *job, struct text *text);
void rule_summary_add_readable(const struct job *job, struct text *text);

#endif
