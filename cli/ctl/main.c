// bwthrottlectl shows and changes running pools.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/ctl/base/commands.h"
#include "cli/ctl/base/user.h"
#include "cli/ctl/model/caps.h"
#include "core/base/base.h"

#define ON_LIMITS (ON_RATES | ON_BURST | ON_AUTO | ON_TERMS | ON_QUOTA | ON_NETWORK)

enum pool_need {
    POOL_NONE,
    POOL_OPTIONAL,
    POOL_REQUIRED,
};

static const struct command {
    const char *name;
    enum pool_need pool;
    unsigned topics; // beside ON_ANY_COMMAND
    int (*run)(const struct options *options);
    bool (*check)(const struct options *options, struct text *why); // NULL unless it can be a step
} commands[] = {
    {"list", POOL_NONE, ON_JSON | ON_PROMETHEUS, command_list, NULL},
    {"status", POOL_REQUIRED, ON_JSON | ON_PROMETHEUS, command_status, NULL},
    {"peers", POOL_REQUIRED, ON_JSON, command_peers, NULL},
    {"set", POOL_REQUIRED, ON_LIMITS | ON_JOB | ON_QUIET | ON_MATCH, command_set, set_check},
    {"pause", POOL_REQUIRED, 0, command_edit, edit_check},
    {"resume", POOL_REQUIRED, 0, command_edit, edit_check},
    {"offline", POOL_REQUIRED, ON_MATCH, command_edit, edit_check},
    {"online", POOL_REQUIRED, ON_MATCH, command_edit, edit_check},
    {"reset", POOL_REQUIRED, ON_MATCH, command_edit, edit_check},
    {"unset", POOL_REQUIRED, ON_MATCH | ON_QUIET, command_edit, edit_check},
    {"play", POOL_REQUIRED, ON_SCENARIO | ON_JOB, command_play, NULL},
    {"remove", POOL_REQUIRED, 0, command_remove, NULL},
    {"top", POOL_OPTIONAL, ON_ALL, command_top, NULL},
    {"traffic", POOL_NONE, ON_JSON | ON_SECONDS, command_traffic, NULL},
    {"fleet", POOL_OPTIONAL, ON_RATE | ON_FLEET, command_fleet, NULL},
};

static bool suits(const struct command *command, const struct options *options, struct text *why)
{
    text_add(why, command->name);
    for (int id = 0; id < OPTION_COUNT; id++)
        if (options->value[id] != NULL && !option_is_on(id, command->topics | ON_ANY_COMMAND))
            return refuse(why, " has no option --%s", option_name(id));
    if (command->pool == POOL_REQUIRED && options->pool == NULL)
        return text_refuse(why, " needs a pool's name, or the pid of a member");
    return command->pool != POOL_NONE || options->pool == NULL ||
           text_refuse(why, " takes no argument");
}

static const struct command *find_command(const struct options *options, struct text *why)
{
    if (options->command == NULL) {
        text_add(why, "a command is missing, such as list, status, set or top");
        return NULL;
    }
    struct nearest nearest = nearest_to(span_of(options->command));
    const char *meant = NULL;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(options->command, commands[i].name) == 0)
            return suits(&commands[i], options, why) ? &commands[i] : NULL;
        if (nearest_consider(&nearest, commands[i].name))
            meant = commands[i].name;
    }
    refuse(why, "unknown command %s%s", argument_label(span_of(options->command)).text,
           suggestion_label("", meant).text);
    return NULL;
}

bool command_check_step(const struct options *options, struct text *why)
{
    const struct command *command = find_command(options, why);
    if (command == NULL)
        return false;
    if (command->check == NULL || options_touch(options, ON_ANY_COMMAND))
        return text_refuse(why, " cannot stand in a scenario like this; write set, unset, offline, "
                                "online, reset, pause, resume or repeat");
    return command->check(options, why);
}

int command_run_step(const struct options *options)
{
    struct options checked = *options;
    checked.value[OPTION_QUIET] = NULL;
    return find_command(&checked, TEXT_UNHEARD)->run(options);
}

static int run_command(const struct command *command, const struct options *options)
{
    const char *user = options->value[OPTION_USER];
    int status = user != NULL ? user_become(user) : 0;
    user_distrust_files();
    caps_choose_directory(options->value[SETTING_STATE_DIR]);
    return status != 0 ? status : command->run(options);
}

static int run(char **arguments)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct options options;
    if (options_parse(&options, arguments, &why)) {
        if (options.value[OPTION_HELP] || (options.command && !strcmp(options.command, "help"))) {
            print_help();
            return EXIT_SUCCESS;
        }
        if (options.value[OPTION_VERSION]) {
            puts("bwthrottlectl " BWTHROTTLE_VERSION);
            return EXIT_SUCCESS;
        }
        const struct command *command = find_command(&options, &why);
        if (command != NULL)
            return run_command(command, &options);
    }
    text_add(&why, "; see bwthrottlectl --help");
    return complain(EXIT_USAGE, buffer);
}

int main(int argc, char **argv)
{
    int status = run(argc > 0 ? argv + 1 : argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "bwthrottlectl: cannot write the output: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
