// The command line. Flags cannot be abbreviated, so that a new one never breaks a script.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/config.h"
#include "cli/launcher/launcher.h"

// A flag as typed, and the arguments after it.
struct cursor {
    struct span name;     // with its dashes
    const char *attached; // "512k" in --rate=512k or -r512k, else NULL
    char **rest;
};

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

static bool is_flag(const struct cursor *cursor, const char *long_name, char short_name)
{
    struct span name = cursor->name;
    if (name.data[1] != '-')
        return short_name != 0 && name.data[1] == short_name;
    return name.length - 2 == strlen(long_name) &&
           memcmp(name.data + 2, long_name, name.length - 2) == 0;
}

// NULL if none is near.
static const char *nearest_flag(struct span typed)
{
    static const char *const own[] = {"user", "config",  "summary", "progress", "explain",
                                      "help", "version", "attach",  "scenario"};
    struct nearest nearest = nearest_to(typed);
    enum setting_id id = setting_nearest(&nearest);
    const char *flag = id != SETTING_COUNT ? setting_table[id].flag : NULL;
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (nearest_consider(&nearest, own[i]))
            flag = own[i];
    return flag;
}

static _Noreturn void refuse_flag(const struct cursor *cursor)
{
    const char *typed = cursor->name.data;
    const char *meant = typed[1] == '-' ? nearest_flag(span_after(cursor->name, 2)) : NULL;
    if (meant != NULL)
        fail("unknown flag %s; did you mean --%s?", quoted(typed), meant);
    if (span_is(cursor->name, "--pid"))
        fail("unknown flag --pid; --attach PID limits a program that already runs, and "
             "bwthrottlectl set PID changes a limit that it has");
    if (trickle_advice(typed[1]) != NULL &&
        strspn(typed + 1, "sv") + 2 >= strcspn(typed, "0123456789"))
        fail("%.2s is a flag of trickle; %s. Rates need a unit too, as in -d 100k", typed,
             trickle_advice(typed[1]));
    fail("unknown flag %s; see bwthrottle --help", quoted(typed));
}

static const char *take_value(struct cursor *cursor, const char *example)
{
    if (cursor->attached != NULL)
        return cursor->attached;
    if (*cursor->rest == NULL || strncmp(*cursor->rest, "--", 2) == 0)
        fail("%s needs a value: %s", cursor->name.data, example);
    return *cursor->rest++;
}

static bool take_switch(const struct cursor *cursor)
{
    if (cursor->attached != NULL)
        fail("%.*s takes no value", (int)cursor->name.length, cursor->name.data);
    return true;
}

// The argument is optional, and a command may follow instead.
static const char *take_peer(struct cursor *cursor)
{
    const char *next = *cursor->rest;
    if (cursor->attached != NULL)
        return cursor->attached;
    if (next == NULL || next[0] == '-' || (strchr(next, ':') == NULL && !ascii_is_digit(next[0])))
        return NULL;
    return *cursor->rest++;
}

static void take_setting(struct options *options, struct cursor *cursor)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const struct setting *setting = &setting_table[id];
        if (is_flag(cursor, setting->flag, setting->short_flag)) {
            bool is_switch = setting->hint[0] == '\0' && cursor->attached == NULL;
            options->raw.flag[id] = is_switch ? "1" : take_value(cursor, setting->hint);
            return;
        }
    }
    refuse_flag(cursor);
}

static void add_profile(struct options *options, const char *name)
{
    options->profiles = reallocarray(options->profiles, options->profile_count + 1, sizeof name);
    if (options->profiles == NULL)
        fail("out of memory");
    options->profiles[options->profile_count++] = name;
}

static void take_flag(struct options *options, struct cursor *cursor)
{
    if (is_flag(cursor, "help", 'h')) {
        help_print();
        finish_output();
    } else if (is_flag(cursor, "version", 'V')) {
        puts("bwthrottle " BWTHROTTLE_VERSION);
        finish_output();
    } else if (is_flag(cursor, "profile", 0)) {
        add_profile(options, take_value(cursor, "NAME"));
    } else if (is_flag(cursor, "user", 0)) {
        options->user = take_value(cursor, "NAME");
    } else if (is_flag(cursor, "config", 0)) {
        options->config = config_expand_home(span_of(take_value(cursor, "FILE")));
    } else if (is_flag(cursor, "summary", 0)) {
        options->summary =
            config_expand_home(span_of(take_value(cursor, "FILE, or - for a line on stderr")));
    } else if (is_flag(cursor, "scenario", 0)) {
        options->scenario = config_expand_home(span_of(take_value(cursor, "FILE")));
    } else if (is_flag(cursor, "attach", 0)) {
        if (options->attach != NULL)
            fail("--attach takes one target; attach each with the same --pool");
        options->attach = take_value(cursor, "a PID, a unit, a cgroup's path or machine");
    } else if (is_flag(cursor, "progress", 0)) {
        options->progress = take_switch(cursor);
    } else if (is_flag(cursor, "explain", 0)) {
        options->explain = true;
        options->peer = take_peer(cursor);
    } else {
        take_setting(options, cursor);
    }
}

static struct cursor cursor_at(char **argument)
{
    const char *typed = *argument;
    size_t length = typed[1] == '-' ? strcspn(typed, "=") : 2;
    const char *attached = typed + length + (typed[length] == '=');
    return (struct cursor){{typed, length}, typed[length] != '\0' ? attached : NULL, argument + 1};
}

void options_parse(struct options *options, char **argv)
{
    settings_gather(&options->raw, environ);
    const char **variable = &options->raw.variable[SETTING_PROFILE];
    if (span_clean(span_of(*variable)).length > 0)
        add_profile(options, *variable);
    *variable = NULL;
    char **rest = *argv != NULL ? argv + 1 : argv;
    while (*rest != NULL && (*rest)[0] == '-' && (*rest)[1] != '\0') {
        if (strcmp(*rest, "--") == 0) {
            rest++;
            break;
        }
        struct cursor cursor = cursor_at(rest);
        take_flag(options, &cursor);
        rest = cursor.rest;
    }
    options->command = rest;
}
