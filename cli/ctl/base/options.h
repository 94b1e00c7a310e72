// The command line. getopt is not used, because its messages repeat what was typed, and a mistyped
// flag may carry a password.
#ifndef CLI_CTL_BASE_OPTIONS_H
#define CLI_CTL_BASE_OPTIONS_H

#include "core/base/text.h"

enum option_id {
    OPTION_JSON,
    OPTION_PROMETHEUS,
    OPTION_ALL,
    OPTION_SECONDS,
    OPTION_RATE,
    OPTION_UP,
    OPTION_DOWN,
    OPTION_BURST,
    OPTION_AUTO_MIN,
    OPTION_AUTO_MAX,
    OPTION_AUTO_DELAY,
    OPTION_PER_CONN, // these three in the order of enum socket_limit
    OPTION_PER_HOST,
    OPTION_PER_CLIENT,
    OPTION_JOB,
    OPTION_WEIGHT,
    OPTION_PRIORITY,
    OPTION_QUOTA,
    OPTION_QUOTA_RESET,
    OPTION_QUOTA_USED,
    OPTION_QUOTA_DIRECTION,
    OPTION_QUOTA_DEVICE,
    OPTION_NETWORK,
    OPTION_LATENCY,
    OPTION_JITTER,
    OPTION_LOSS,
    OPTION_FAULT,
    OPTION_FAULT_SHARE,
    OPTION_NETWORK_SEED,
    OPTION_MATCH,
    OPTION_SCENARIO,
    OPTION_REDIS,
    OPTION_GROUP,
    OPTION_HOST,
    OPTION_PASSWORD_FILE,
    OPTION_SET_RATE,
    OPTION_USER,
    OPTION_STATE_DIR,
    OPTION_QUIET,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT,
};

#define OPTION_BIT(id) (UINT64_C(1) << (id))

// Those that every command takes.
#define COMMON_OPTIONS (OPTION_BIT(OPTION_USER) | OPTION_BIT(OPTION_STATE_DIR))

struct option_entry {
    const char *flag; // "--rate"
    char letter;      // or 0
    const char *hint; // NULL for a switch
    const char *help;
};

extern const struct option_entry option_table[OPTION_COUNT];

// They point into argv, and are NULL where not given.
struct options {
    const char *command;
    const char *pool;
    char *value[OPTION_COUNT];
};

bool options_parse(struct options *options, char **arguments, struct text *why);

// Whether any is given beside those with their bits in `known`.
bool options_go_beyond(const struct options *options, uint64_t known);

// The option's value, or NULL. `why` starts anew with its name, for a parser to add the reason.
const char *option_to_parse(const struct options *options, enum option_id id, struct text *why);

// Adds a word of the command line in quotes, or a stand-in if it could be a URL with a password.
void add_argument(struct text *text, const char *argument);

// Adds nothing for NULL.
void add_suggestion(struct text *text, const char *meant);

#endif
