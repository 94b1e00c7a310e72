// The command line.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/config.h"
#include "cli/launcher/launcher.h"

enum {
    FLAG_ATTACH = SETTING_COUNT,
    FLAG_CONFIG,
    FLAG_SUMMARY,
    FLAG_SCENARIO,
    FLAG_USER,
    FLAG_PROGRESS,
    FLAG_EXPLAIN,
    FLAG_HELP,
    FLAG_VERSION,
    FLAG_COUNT,
};

static const struct flag own_flags[FLAG_COUNT - SETTING_COUNT] = {
    {"attach", 0, "TARGET", "limit a PID, a unit, a cgroup's path or machine"},
    {"config", 0, "FILE", "in place of ~/.config/bwthrottle/config"},
    {"summary", 0, "FILE", "append one JSON line for the job; - for stderr"},
    {"scenario", 0, "FILE", "change the network by the clock: 10s offline"},
    {"user", 0, "NAME", "for root: use this user's pool and cap"},
    {"progress", 0, "", "show rates and totals on the terminal"},
    {"explain", 0, "[ADDRESS:PORT]", "print the settings as understood, and exit"},
    {"help", 'h', "", "print this help"},
    {"version", 'V', "", "print the version"},
};

static const struct flag_table flags = {FLAG_COUNT, own_flags, NULL};

static const char *trickle_advice(char flag)
{
    switch (flag) {
    case 's':
        return "there is no daemon, so leave it out";
    case 'w':
    case 't':
    case 'l':
        return "traffic is smooth without it, and --burst sets how much may pass at once";
    case 'n':
        return "to share a limit, give each command the same --pool NAME";
    case 'v':
        return "try --progress or --log info";
    case 'L':
        return "try --latency";
    case 'P':
        return "it is not needed here, so leave it out";
    default:
        return NULL;
    }
}

static _Noreturn void refuse_flag(struct span name)
{
    const char *typed = name.data;
    const char *meant = flag_nearest(&flags, name);
    if (meant != NULL)
        fail("unknown flag %s; did you mean --%s?", quoted(typed), meant);
    if (span_is(name, "--pid"))
        fail("unknown flag --pid; --attach PID limits a program that already runs, and "
             "bwthrottlectl set PID changes a limit that it has");
    if (trickle_advice(typed[1]) != NULL &&
        strspn(typed + 1, "sv") + 2 >= strcspn(typed, "0123456789"))
        fail("%.2s is a flag of trickle; %s. Rates need a unit too, as in -d 100k", typed,
             trickle_advice(typed[1]));
    fail("unknown flag %s; see bwthrottle --help", quoted(typed));
}

// The argument is optional, and a command may follow instead.
static const char *take_peer(char ***rest)
{
    const char *next = **rest;
    if (next == NULL || next[0] == '-' || (strchr(next, ':') == NULL && !ascii_is_digit(next[0])))
        return NULL;
    return *(*rest)++;
}

static void add_profile(struct options *options, const char *name)
{
    options->profiles = reallocarray(options->profiles, options->profile_count + 1, sizeof name);
    if (options->profiles == NULL)
        fail("out of memory");
    options->profiles[options->profile_count++] = name;
}

static const char *value_of(struct typed_flag flag)
{
    const char *hint = flag_at(&flags, flag.id).hint;
    if (flag.value == NULL && *hint != '\0')
        fail("%s needs a value: %s", flag.name.data,
             flag.id == FLAG_SUMMARY  ? "FILE, or - for a line on stderr"
             : flag.id == FLAG_ATTACH ? "a PID, a unit, a cgroup's path or machine"
                                      : hint);
    return flag.value != NULL ? flag.value : "1";
}

static void take_flag(struct options *options, char ***rest)
{
    struct typed_flag flag = flag_take(&flags, rest);
    switch (flag.id) {
    case NO_FLAG:
        refuse_flag(flag.name);
    case FLAG_HELP:
        help_print(&flags);
        finish_output();
    case FLAG_VERSION:
        puts("bwthrottle " BWTHROTTLE_VERSION);
        finish_output();
    case SETTING_PROFILE:
        add_profile(options, value_of(flag));
        break;
    case FLAG_USER:
        options->user = value_of(flag);
        break;
    case FLAG_CONFIG:
        options->config = config_expand_home(span_of(value_of(flag)));
        break;
    case FLAG_SUMMARY:
        options->summary = config_expand_home(span_of(value_of(flag)));
        break;
    case FLAG_SCENARIO:
        options->scenario = config_expand_home(span_of(value_of(flag)));
        break;
    case FLAG_ATTACH:
        if (options->attach != NULL)
            fail("--attach takes one target; attach each with the same --pool");
        options->attach = value_of(flag);
        break;
    case FLAG_PROGRESS:
        if (flag.value != NULL)
            fail("--progress takes no value");
        options->progress = true;
        break;
    case FLAG_EXPLAIN:
        options->explain = true;
        options->peer = flag.value != NULL ? flag.value : take_peer(rest);
        break;
    default:
        options->raw.flag[flag.id] = value_of(flag);
    }
}

void options_parse(struct options *options, char **argv)
{
    settings_gather(&options->raw, environ);
    const char **variable = &options->raw.variable[SETTING_PROFILE];
    if (span_clean(span_of(*variable)).length > 0)
        add_profile(options, *variable);
    *variable = NULL;
    char **rest = *argv != NULL ? argv + 1 : argv;
    while (is_flag_word(*rest) && strcmp(*rest, "--") != 0)
        take_flag(options, &rest);
    options->command = rest + is_flag_word(*rest);
}
