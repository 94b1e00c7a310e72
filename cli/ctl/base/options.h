// The command line.
#ifndef CLI_CTL_BASE_OPTIONS_H
#define CLI_CTL_BASE_OPTIONS_H

#include "cli/ctl/base/labels.h"
#include "cli/sys/flags.h"

// Beside the settings.
enum {
    OPTION_JSON = SETTING_COUNT,
    OPTION_PROMETHEUS,
    OPTION_ALL,
    OPTION_SECONDS,
    OPTION_JOB,
    OPTION_QUOTA_USED,
    OPTION_MATCH,
    OPTION_SCENARIO,
    OPTION_REDIS,
    OPTION_GROUP,
    OPTION_HOST,
    OPTION_PASSWORD_FILE,
    OPTION_SET_RATE,
    OPTION_USER,
    OPTION_QUIET,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT,
};

// Each option has one topic, and a command takes those of some.
enum topic {
    ON_JSON = 1 << 0,
    ON_PROMETHEUS = 1 << 1,
    ON_ALL = 1 << 2,
    ON_SECONDS = 1 << 3,
    ON_RATE = 1 << 4,
    ON_ONE_WAY = 1 << 5,
    ON_BURST = 1 << 6,
    ON_AUTO = 1 << 7,
    ON_TERMS = 1 << 8, // of a job: its share and its socket limits
    ON_JOB = 1 << 9,
    ON_QUOTA = 1 << 10,
    ON_PRESET = 1 << 11,
    ON_CONDITIONS = 1 << 12,
    ON_SEED = 1 << 13,
    ON_MATCH = 1 << 14,
    ON_SCENARIO = 1 << 15,
    ON_FLEET = 1 << 16,
    ON_QUIET = 1 << 17,
    ON_ANY_COMMAND = 1 << 18,

    ON_RATES = ON_RATE | ON_ONE_WAY,
    ON_NETWORK = ON_PRESET | ON_CONDITIONS | ON_SEED,
    ON_NO_CHANGE = ON_ANY_COMMAND | ON_QUIET,
};

extern const struct flag_table option_table;

bool option_is_on(int id, unsigned topics);

// They point into argv, and are NULL where not given.
struct options {
    const char *command;
    const char *pool;
    char *value[OPTION_COUNT];
};

bool options_parse(struct options *options, char **arguments, struct text *why);

// Whether any is given on one of these topics; on any other.
bool options_touch(const struct options *options, unsigned topics);
bool options_go_beyond(const struct options *options, unsigned topics);

// The option's value, or NULL. `why` starts anew with its name, for a parser to add the reason.
const char *option_to_parse(const struct options *options, int id, struct text *why);

// Without its dashes.
const char *option_name(int id);

#endif
