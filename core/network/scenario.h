// A scenario: on each line a time since the start, and then the words of a command.
#ifndef CORE_NETWORK_SCENARIO_H
#define CORE_NETWORK_SCENARIO_H

#include "core/base/limit.h"
#include "core/network/lines.h"

#define SCENARIO_FILE_MAX_BYTES ((size_t)1 << 20)
#define SCENARIO_STEPS_MAX 10000
#define SCENARIO_REPEAT_MIN_NS (10 * NS_PER_MS)
#define STEP_WORDS_MAX 32

struct scenario_step {
    int64_t at_ns;
    size_t number; // of its line
    struct span line;
    struct span command;
};

// It points into its file.
struct scenario {
    struct scenario_step *steps; // room for SCENARIO_STEPS_MAX; their times never fall
    size_t count;
    int64_t period_ns; // the time of "repeat", or 0
};

// The commands are left to the caller. A refusal names its line.
bool scenario_parse(struct scenario *scenario, struct span file, struct text *why);

// When a step is due, counted from 0 through every repetition. NEVER_NS after the last.
int64_t scenario_due_ns(const struct scenario *scenario, uint64_t step);

// The step to go on with at `now_ns`. After a long stop it skips whole rounds, all but the latest.
uint64_t scenario_catch_up(const struct scenario *scenario, uint64_t step, int64_t now_ns);

// Splits a command in place, at blanks outside of quotes. NULL follows the last word.
bool scenario_split(char *command, char *words[STEP_WORDS_MAX + 1], struct text *why);

#endif
