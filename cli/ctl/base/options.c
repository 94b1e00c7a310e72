#include "cli/ctl/base/options.h"

#include <string.h>

static const struct flag own_flags[OPTION_COUNT - SETTING_COUNT] = {
    {"json", 0, "", "print JSON"},
    {"prometheus", 0, "", "list or status as Prometheus metrics"},
    {"all", 0, "", "top also shows programs that are in no pool"},
    {"seconds", 0, "N", "for how long traffic watches (2)"},
    {"job", 0, "PID", "change only the job that has this process"},
    {"quota-used", 0, "SIZE", "correct a quota's count, as from the carrier's"},
    {"match", 0, "MATCH", "only these peers, as in :5432 or pay.example"},
    {"scenario", 0, "FILE", "commands by the clock, as in 10s offline"},
    {"redis", 0, "URL", "redis://[USER:PASS@]HOST[:PORT][/DB], unix:///PATH"},
    {"group", 0, "NAME", "the hosts that share the rate"},
    {"host", 0, "NAME", "what the group calls this host"},
    {"password-file", 0, "FILE", "holds the password for Redis"},
    {"set-rate", 0, "RATE", "change a running group's rate"},
    {"user", 0, "NAME", "for root: work on this user's pools"},
    {"quiet", 'q', "", "set does not say what it did"},
    {"help", 'h', "", "show this help"},
    {"version", 'V', "", "show the version"},
};

// A setting without one is no option here.
static const unsigned topic_of[OPTION_COUNT] = {
    [SETTING_RATE] = ON_RATE,
    [SETTING_UP] = ON_ONE_WAY,
    [SETTING_DOWN] = ON_ONE_WAY,
    [SETTING_BURST] = ON_BURST,
    [SETTING_AUTO_MIN] = ON_AUTO,
    [SETTING_AUTO_MAX] = ON_AUTO,
    [SETTING_AUTO_DELAY] = ON_AUTO,
    [SETTING_WEIGHT] = ON_TERMS,
    [SETTING_PRIORITY] = ON_TERMS,
    [SETTING_PER_CONN] = ON_TERMS,
    [SETTING_PER_HOST] = ON_TERMS,
    [SETTING_PER_CLIENT] = ON_TERMS,
    [SETTING_QUOTA] = ON_QUOTA,
    [SETTING_QUOTA_RESET] = ON_QUOTA,
    [SETTING_QUOTA_DIRECTION] = ON_QUOTA,
    [SETTING_QUOTA_DEVICE] = ON_QUOTA,
    [OPTION_QUOTA_USED] = ON_QUOTA,
    [SETTING_NETWORK] = ON_PRESET,
    [SETTING_LATENCY] = ON_CONDITIONS,
    [SETTING_JITTER] = ON_CONDITIONS,
    [SETTING_LOSS] = ON_CONDITIONS,
    [SETTING_FAULT] = ON_CONDITIONS,
    [SETTING_FAULT_SHARE] = ON_CONDITIONS,
    [SETTING_NETWORK_SEED] = ON_SEED,
    [OPTION_JSON] = ON_JSON,
    [OPTION_PROMETHEUS] = ON_PROMETHEUS,
    [OPTION_ALL] = ON_ALL,
    [OPTION_SECONDS] = ON_SECONDS,
    [OPTION_JOB] = ON_JOB,
    [OPTION_MATCH] = ON_MATCH,
    [OPTION_SCENARIO] = ON_SCENARIO,
    [OPTION_REDIS] = ON_FLEET,
    [OPTION_GROUP] = ON_FLEET,
    [OPTION_HOST] = ON_FLEET,
    [OPTION_PASSWORD_FILE] = ON_FLEET,
    [OPTION_SET_RATE] = ON_FLEET,
    [OPTION_QUIET] = ON_QUIET,
    [SETTING_STATE_DIR] = ON_ANY_COMMAND,
    [OPTION_USER] = ON_ANY_COMMAND,
    [OPTION_HELP] = ON_ANY_COMMAND,
    [OPTION_VERSION] = ON_ANY_COMMAND,
};

bool option_is_on(int id, unsigned topics)
{
    return (topic_of[id] & topics) != 0;
}

static bool is_option(int id)
{
    return topic_of[id] != 0;
}

const struct flag_table option_table = {OPTION_COUNT, own_flags, is_option};

bool options_touch(const struct options *options, unsigned topics)
{
    for (int id = 0; id < OPTION_COUNT; id++)
        if (options->value[id] != NULL && option_is_on(id, topics))
            return true;
    return false;
}

bool options_go_beyond(const struct options *options, unsigned topics)
{
    return options_touch(options, ~topics);
}

const char *option_name(int id)
{
    return flag_at(&option_table, id).name;
}

const char *option_to_parse(const struct options *options, int id, struct text *why)
{
    *why = text_in(why->data, why->size);
    if (options->value[id] != NULL)
        value_blame(why, formatted_label("--%s", option_name(id)).text, options->value[id]);
    return options->value[id];
}

static bool refuse_option(const char *word, struct text *why)
{
    struct span name = {word, strcspn(word, "=")};
    return refuse(why, "unknown option %s%s", argument_label(name).text,
                  suggestion_label("--", flag_nearest(&option_table, name)).text);
}

static bool take_option(struct options *options, char ***rest, struct text *why)
{
    char *word = **rest;
    struct typed_flag flag = flag_take(&option_table, rest);
    // Without the digit, "-redis=URL" would be taken for a rate, and repeated.
    if (flag.id == NO_FLAG || (word[1] != '-' && word[2] != '\0' && !ascii_is_digit(word[2])))
        return refuse_option(word, why);
    bool is_switch = *flag_at(&option_table, flag.id).hint == '\0';
    if (is_switch != (flag.value == NULL))
        return refuse(why, "--%s %s", option_name(flag.id),
                      is_switch ? "takes no value" : "needs a value");
    options->value[flag.id] = is_switch ? word : flag.value;
    return true;
}

static bool take_operand(struct options *options, const char *word, struct text *why)
{
    if (options->pool != NULL)
        return refuse(why, "unexpected argument %s", argument_label(span_of(word)).text);
    *(options->command == NULL ? &options->command : &options->pool) = word;
    return true;
}

bool options_parse(struct options *options, char **arguments, struct text *why)
{
    bool only_operands = false;
    *options = (struct options){0};
    while (*arguments != NULL) {
        bool is_flag = !only_operands && is_flag_word(*arguments);
        if (is_flag && strcmp(*arguments, "--") == 0) {
            only_operands = true;
            arguments++;
        } else if (!(is_flag ? take_option(options, &arguments, why)
                             : take_operand(options, *arguments++, why))) {
            return false;
        }
    }
    return true;
}
