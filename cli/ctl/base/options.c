#include "cli/ctl/base/options.h"

#include <string.h>

#include "core/base/nearest.h"
#include "core/policy/values.h"
#include "core/settings/settings.h"

const struct option_entry option_table[OPTION_COUNT] = {
    [OPTION_JSON] = {"--json", 0, NULL, "print JSON"},
    [OPTION_PROMETHEUS] = {"--prometheus", 0, NULL, "list or status as Prometheus metrics"},
    [OPTION_ALL] = {"--all", 0, NULL, "top also shows programs that are in no pool"},
    [OPTION_SECONDS] = {"--seconds", 0, "N", "for how long traffic watches (2)"},
    [OPTION_RATE] = {"--rate", 'r', "RATE", "limit for each direction, or UP:DOWN"},
    [OPTION_UP] = {"--up", 'u', "RATE", "limit for sending"},
    [OPTION_DOWN] = {"--down", 'd', "RATE", "limit for receiving"},
    [OPTION_BURST] = {"--burst", 0, "SIZE", "what may pass at once: a size or a duration"},
    [OPTION_AUTO_MIN] = {"--auto-min", 0, "RATE", "the least that a rate of auto takes"},
    [OPTION_AUTO_MAX] = {"--auto-max", 0, "RATE", "the most that it takes"},
    [OPTION_AUTO_DELAY] = {"--auto-delay", 0, "TIME", "the queueing delay that it may cause"},
    [OPTION_PER_CONN] = {"--per-conn", 0, "RATE", "also limit each socket"},
    [OPTION_PER_HOST] = {"--per-host", 0, "RATE", "also limit each peer address of a job"},
    [OPTION_PER_CLIENT] = {"--per-client", 0, "RATE", "also limit each client address of a job"},
    [OPTION_JOB] = {"--job", 0, "PID", "change only the job that has this process"},
    [OPTION_WEIGHT] = {"--weight", 0, "N", "that job's share of the pool, 1 to 1000"},
    [OPTION_PRIORITY] = {"--priority", 0, "LEVEL", "that job's priority: high, normal or low"},
    [OPTION_QUOTA] = {"--quota", 0, "SIZE", "total bytes; with /day, /week or /month, stored"},
    [OPTION_QUOTA_RESET] = {"--quota-reset", 0, "WHEN",
                            "when it renews: 1 to 31, a weekday or HH:MM"},
    [OPTION_QUOTA_USED] = {"--quota-used", 0, "SIZE", "correct its count, as from the carrier's"},
    [OPTION_QUOTA_DIRECTION] = {"--quota-direction", 0, "WAY", "what it counts: up, down or both"},
    [OPTION_QUOTA_DEVICE] = {"--quota-device", 0, "NAME",
                             "count only while this interface leads out"},
    [OPTION_NETWORK] = {"--network", 0, "NAME", "a preset of rates and latency, or off"},
    [OPTION_LATENCY] = {"--latency", 0, "TIME", "add this to each round trip"},
    [OPTION_JITTER] = {"--jitter", 0, "TIME", "vary a round trip by up to this"},
    [OPTION_LOSS] = {"--loss", 0, "PERCENT", "lose this share of packets each way"},
    [OPTION_FAULT] = {"--fault", 0, "FAULT", "refuse, reset:64k, close:2s, stall, none..."},
    [OPTION_FAULT_SHARE] = {"--fault-share", 0, "PERCENT", "of the connections that get it"},
    [OPTION_NETWORK_SEED] = {"--network-seed", 0, "N", "make jitter, loss and faults repeatable"},
    [OPTION_MATCH] = {"--match", 0, "MATCH", "only these peers, as in :5432 or pay.example"},
    [OPTION_SCENARIO] = {"--scenario", 0, "FILE", "commands by the clock, as in 10s offline"},
    [OPTION_REDIS] = {"--redis", 0, "URL", "redis://[USER:PASS@]HOST[:PORT][/DB], unix:///PATH"},
    [OPTION_GROUP] = {"--group", 0, "NAME", "the hosts that share the rate"},
    [OPTION_HOST] = {"--host", 0, "NAME", "what the group calls this host"},
    [OPTION_PASSWORD_FILE] = {"--password-file", 0, "FILE", "holds the password for Redis"},
    [OPTION_SET_RATE] = {"--set-rate", 0, "RATE", "change a running group's rate"},
    [OPTION_USER] = {"--user", 0, "NAME", "for root: work on this user's pools"},
    [OPTION_STATE_DIR] = {"--state-dir", 0, "DIR", "where caps and kept pools are stored"},
    [OPTION_QUIET] = {"--quiet", 'q', NULL, "set does not say what it did"},
    [OPTION_HELP] = {"--help", 'h', NULL, "show this help"},
    [OPTION_VERSION] = {"--version", 'V', NULL, "show the version"},
};

static void add_part(struct text *text, const char *argument, size_t length)
{
    if (strcspn(argument, "@?") < length || memmem(argument, length, "://", 3))
        text_add(text, "(a URL, not shown)");
    else
        text_add_quoted(text, argument, length);
}

void add_argument(struct text *text, const char *argument)
{
    add_part(text, argument, strlen(argument));
}

void add_suggestion(struct text *text, const char *meant)
{
    if (meant == NULL)
        return;
    text_add(text, " (did you mean ");
    text_add(text, meant);
    text_add(text, "?)");
}

bool options_go_beyond(const struct options *options, uint64_t known)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (options->value[id] != NULL && !(known & OPTION_BIT(id)))
            return true;
    return false;
}

const char *option_to_parse(const struct options *options, enum option_id id, struct text *why)
{
    *why = text_in(why->data, why->size);
    if (options->value[id] != NULL)
        value_blame(why, option_table[id].flag, options->value[id]);
    return options->value[id];
}

// `*attached` is the value in "--rate=1M" or "-r1M", or NULL.
static enum option_id find_option(char *word, char **attached)
{
    size_t length = strcspn(word, "=");
    enum option_id id = 0;
    for (; id < OPTION_COUNT; id++) {
        const struct option_entry *entry = &option_table[id];
        if (strlen(entry->flag) == length && strncmp(word, entry->flag, length) == 0) {
            *attached = word[length] ? &word[length + 1] : NULL;
            break;
        }
        // Without the digit, "-redis=URL" would be taken for a rate.
        if (word[1] == entry->letter && (word[2] == '\0' || (word[2] >= '0' && word[2] <= '9'))) {
            *attached = word[2] ? &word[2] : NULL;
            break;
        }
    }
    return id;
}

static bool refuse_option(const char *word, struct text *why)
{
    size_t length = strcspn(word, "=");
    struct nearest nearest = nearest_to((struct span){word + 2, word[1] == '-' ? length - 2 : 0});
    const char *synonym = setting_flag_for_synonym(nearest.typed);
    const char *meant = NULL;
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (strcmp(synonym, option_table[id].flag + 2) == 0 ||
            (synonym == nearest.typed && nearest_consider(&nearest, option_table[id].flag + 2)))
            meant = option_table[id].flag;
    text_add(why, "unknown option ");
    add_part(why, word, length);
    add_suggestion(why, meant);
    return false;
}

// Takes the flag at `*cursor`, and leaves the cursor on the last word that belongs to it.
static bool take_option(struct options *options, char ***cursor, struct text *why)
{
    char *word = **cursor;
    char *value = NULL;
    enum option_id id = find_option(word, &value);
    if (id == OPTION_COUNT)
        return refuse_option(word, why);
    const struct option_entry *entry = &option_table[id];
    if (entry->hint == NULL && value == NULL) {
        options->value[id] = word;
        return true;
    }
    if (value == NULL && (*cursor)[1] != NULL && strncmp((*cursor)[1], "--", 2) != 0)
        value = *++*cursor;
    if (entry->hint == NULL || value == NULL) {
        text_add(why, entry->flag);
        return text_refuse(why, entry->hint ? " needs a value" : " takes no value");
    }
    options->value[id] = value;
    return true;
}

static bool take_operand(struct options *options, const char *word, struct text *why)
{
    if (options->pool != NULL) {
        text_add(why, "unexpected argument ");
        add_argument(why, word);
        return false;
    }
    *(options->command == NULL ? &options->command : &options->pool) = word;
    return true;
}

bool options_parse(struct options *options, char **arguments, struct text *why)
{
    bool only_operands = false;
    *options = (struct options){0};
    for (char **cursor = arguments; *cursor != NULL; cursor++) {
        const char *word = *cursor;
        bool is_option = !only_operands && word[0] == '-' && word[1] != '\0';
        if (is_option && strcmp(word, "--") == 0)
            only_operands = true;
        else if (!(is_option ? take_option(options, &cursor, why)
                             : take_operand(options, word, why)))
            return false;
    }
    return true;
}
