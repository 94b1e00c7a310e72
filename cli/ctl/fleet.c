// The fleet command: its arguments, and what can be checked before the agent starts.
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/ctl/base/commands.h"
#include "cli/ctl/edit/change.h"
#include "cli/ctl/model/kept.h"
#include "cli/ctl/model/target.h"
#include "cli/fleet/group.h"
#include "cli/fleet/service.h"
#include "core/os/home.h"

#define PASSWORD_VARIABLE "REDISCLI_AUTH"

// The file's name is not repeated, in case it is the password given by mistake.
static bool read_password_file(const char *path, struct secret *password, struct text *why)
{
    char bytes[URL_SECRET_MAX + sizeof "\r\n"];
    char buffer[PATH_MAX];
    struct text whole = text_in(buffer, sizeof buffer);
    struct span below = span_of(path);
    text_add(&whole, path_take_home(&below) && home_find(&whole, getenv("HOME"), geteuid())
                         ? below.data
                         : path);
    FILE *file = fopen(buffer, "re");
    struct span line = {bytes, file ? fread(bytes, 1, sizeof bytes, file) : 0};
    const char *fault = file == NULL || ferror(file) ? strerror(errno) : NULL;
    if (file != NULL)
        fclose(file);
    while (span_take_suffix(&line, "\n") || span_take_suffix(&line, "\r"))
        ;
    if (fault == NULL && line.length == 0)
        fault = "the file is empty";
    if (fault == NULL && !secret_set(password, line))
        fault = "a password has at most 1024 bytes";
    return fault == NULL || refuse(why, "--password-file: %s", fault);
}

// Every user can read a command line in /proc.
static void blank_out(char *argument)
{
    memset(argument, '*', strlen(argument));
}

static bool parse_server(const struct options *options, struct url *url, struct text *why)
{
    const char *file = options->value[OPTION_PASSWORD_FILE];
    struct span variable = span_of(getenv(PASSWORD_VARIABLE));
    char *typed = options->value[OPTION_REDIS];
    char buffer[LOG_LINE_MAX];
    struct text reason = text_in(buffer, sizeof buffer);
    if (!url_parse(span_of(typed), file != NULL || variable.length > 0, url, &reason))
        return refuse(why, "--redis: bad URL: %s", buffer);
    if (url->password.length > 0 || url->user.length > 0)
        blank_out(typed);
    if (file != NULL)
        return read_password_file(file, &url->password, why);
    return url->password.length > 0 || variable.length == 0 ||
           secret_set(&url->password, variable) ||
           text_refuse(why, PASSWORD_VARIABLE ": a password has at most 1024 bytes");
}

static bool parse_name(const char *flag, const char *typed, char name[FLEET_NAME_MAX + 1],
                       struct text *why)
{
    struct span clean = span_clean(span_of(typed));
    if (clean.length == 0 || clean.length > FLEET_NAME_MAX)
        return refuse(why, "%s: a name has 1 to 64 bytes", flag);
    memcpy(name, clean.data, clean.length);
    name[clean.length] = '\0';
    return true;
}

static bool parse_identity(const struct options *options, struct identity *identity,
                           struct text *why)
{
    const char *host = options->value[OPTION_HOST];
    if (host == NULL && gethostname(identity->host, sizeof identity->host) != 0)
        return text_refuse(why, "this host has no name; give one with --host");
    return parse_name("--group", options->value[OPTION_GROUP], identity->group, why) &&
           (host == NULL || parse_name("--host", host, identity->host, why));
}

static bool parse_group_rate(const struct options *options, uint64_t rate[DIRECTIONS],
                             struct text *why)
{
    int id = options->value[OPTION_SET_RATE] ? OPTION_SET_RATE : SETTING_RATE;
    if (!parse_rate_pair(span_of(option_to_parse(options, id, why)), AUTO_ALLOWED, rate, why))
        return false;
    if (rate[UP] == RATE_AUTO || rate[DOWN] == RATE_AUTO)
        return text_refuse(why, "a fleet cannot share auto, which is one machine's view of its "
                                "link; give a number such as 20M");
    if (rate[UP] == RATE_UNLIMITED && rate[DOWN] == RATE_UNLIMITED)
        return text_refuse(why, "a group needs a limit in at least one direction; try 10M");
    *why = text_in(why->data, why->size);
    hint_at_units(options, id);
    return true;
}

static bool is_complete(const struct options *options, struct text *why)
{
    char *const *value = options->value;
    if (value[OPTION_REDIS] == NULL || value[OPTION_GROUP] == NULL)
        return text_refuse(why, "fleet needs --redis URL and --group NAME");
    if (value[OPTION_SET_RATE] != NULL)
        return value[SETTING_RATE] == NULL ||
               text_refuse(why, "give --rate or --set-rate, not both");
    if (options->pool == NULL)
        return text_refuse(why,
                           "fleet needs a pool's name, or --set-rate to change a group's rate");
    return value[SETTING_RATE] != NULL ||
           text_refuse(why, "fleet needs --rate, which the whole group shares");
}

static int complain_about_redis(const struct url *url, const char *reason)
{
    char buffer[2 * LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "Redis at ");
    url_describe(url, &text);
    text_add(&text, ": ");
    text_add(&text, reason);
    return complain(EXIT_FAILURE, buffer);
}

static int set_group_rate(const struct service_config *config, struct text *why)
{
    uint64_t hosts;
    if (!group_set_rate(config->connection, config->identity.group, config->rate, &hosts, why))
        return complain_about_redis(config->connection->url, why->data);
    if (hosts > 0)
        return EXIT_SUCCESS;
    text_add(why, "no agent runs in group ");
    text_add_quoted(why, config->identity.group, strlen(config->identity.group));
    return complain_about_redis(config->connection->url, why->data);
}

static void log_to_stderr(const char *line, size_t length)
{
    const char *message = strchr(line, ':');
    fprintf(stderr, "bwthrottlectl%.*s", (int)(line + length - message), message);
}

static enum shared_result join(struct target *target, struct shared_pool *pool, struct text *why)
{
    if (target->pid != 0) {
        target->parts = 0;
        if (target_open(target, pool, why) != SHARED_FOUND)
            return SHARED_REFUSED;
        memcpy(target->name, pool->name, sizeof target->name);
        shared_close(pool);
    }
    // A new pool has no share until the group grants one.
    return kept_join_or_create(target->name, AGENT_PROGRAM, (uint64_t[]){1, 1}, STATE_PERSISTENT,
                               pool, why);
}

static bool can_take_a_share(const struct view *view, struct text *why)
{
    if (view_has_auto(view))
        return text_refuse(why, "the pool's rate is auto, which would override its share");
    return view->policy->schedule.count == 0 ||
           text_refuse(why, "the pool has a timetable, which would override its share");
}

// A server that is out of reach is no error: at boot it may come up after the agent.
static int run_agent(struct service_config config, struct target *target, struct text *why)
{
    if (!group_hello(config.connection, config.identity.group, why) && config.connection->refused)
        return complain_about_redis(config.connection->url, why->data);
    *why = text_in(why->data, why->size);

    static struct shared_pool pool;
    enum shared_result result = join(target, &pool, why);
    if (result == SHARED_REFUSED)
        return complain(EXIT_FAILURE, why->data);
    log_setup(LEVEL_INFO, log_to_stderr);
    shared_make_spare(&pool, 0);
    shared_catch_truncation(sigaction);
    config.pool = &pool;
    config.created_pool = result == SHARED_CREATED;
    bool has_run = can_take_a_share(view_of(&pool), why) && service_run(&config, why);
    shared_leave(&pool);
    return has_run ? EXIT_SUCCESS : complain(EXIT_FAILURE, why->data);
}

int command_fleet(const struct options *options)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct url url;
    struct target target = {0};
    struct connection connection = {.url = &url, .script = group_script};
    struct service_config config = {.connection = &connection};
    if (!is_complete(options, &why) || !parse_server(options, &url, &why) ||
        (options->pool != NULL && !target_parse(options->pool, &target, &why)) ||
        !parse_identity(options, &config.identity, &why) ||
        !parse_group_rate(options, config.rate, &why))
        return complain(EXIT_USAGE, buffer);

    signal(SIGPIPE, SIG_IGN);
    int status = options->value[OPTION_SET_RATE] ? set_group_rate(&config, &why)
                                                 : run_agent(config, &target, &why);
    connection_close(&connection);
    return status;
}
