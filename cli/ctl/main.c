// bwthrottlectl shows and changes running pools.
#include "cli/ctl/main.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/ctl/base/common.h"
#include "cli/ctl/base/help.h"
#include "cli/ctl/base/user.h"
#include "cli/ctl/edit/auto_edit.h"
#include "cli/ctl/edit/change.h"
#include "cli/ctl/edit/job_edit.h"
#include "cli/ctl/edit/network.h"
#include "cli/ctl/edit/rules.h"
#include "cli/ctl/edit/set.h"
#include "cli/ctl/fleet.h"
#include "cli/ctl/model/caps.h"
#include "cli/ctl/play.h"
#include "cli/ctl/status/peers.h"
#include "cli/ctl/status/status.h"
#include "cli/ctl/status/traffic.h"
#include "cli/ctl/top/top.h"
#include "core/base/base.h"

#define STATUS_OPTIONS (OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_PROMETHEUS))
#define MATCH_OPTION OPTION_BIT(OPTION_MATCH)
#define SET_OPTIONS                                                                                \
    (OPTION_BIT(OPTION_RATE) | OPTION_BIT(OPTION_UP) | OPTION_BIT(OPTION_DOWN) |                   \
     OPTION_BIT(OPTION_BURST) | OPTION_BIT(OPTION_QUIET) | QUOTA_OPTIONS | AUTO_OPTIONS)
#define FLEET_OPTIONS                                                                              \
    (OPTION_BIT(OPTION_RATE) | OPTION_BIT(OPTION_REDIS) | OPTION_BIT(OPTION_GROUP) |               \
     OPTION_BIT(OPTION_HOST) | OPTION_BIT(OPTION_PASSWORD_FILE) | OPTION_BIT(OPTION_SET_RATE))

enum pool_need {
    POOL_NONE,
    POOL_OPTIONAL,
    POOL_REQUIRED,
};

static const struct command {
    const char *name;
    enum pool_need pool;
    uint64_t options; // beside COMMON_OPTIONS
    int (*run)(const struct options *options);
    bool (*check)(const struct options *options, struct text *why); // NULL unless it can be a step
} commands[] = {
    {"list", POOL_NONE, STATUS_OPTIONS, command_list, NULL},
    {"status", POOL_REQUIRED, STATUS_OPTIONS, command_status, NULL},
    {"peers", POOL_REQUIRED, OPTION_BIT(OPTION_JSON), command_peers, NULL},
    {"set", POOL_REQUIRED, SET_OPTIONS | JOB_OPTIONS | NETWORK_OPTIONS | MATCH_OPTION, command_set,
     set_check},
    {"pause", POOL_REQUIRED, 0, command_pause, rules_check},
    {"resume", POOL_REQUIRED, 0, command_resume, rules_check},
    {"offline", POOL_REQUIRED, MATCH_OPTION, command_offline, rules_check},
    {"online", POOL_REQUIRED, MATCH_OPTION, command_online, rules_check},
    {"reset", POOL_REQUIRED, MATCH_OPTION, command_reset, rules_check},
    {"unset", POOL_REQUIRED, MATCH_OPTION | OPTION_BIT(OPTION_QUIET), command_unset, rules_check},
    {"play", POOL_REQUIRED, OPTION_BIT(OPTION_SCENARIO) | OPTION_BIT(OPTION_JOB), command_play,
     NULL},
    {"remove", POOL_REQUIRED, 0, command_remove, NULL},
    {"top", POOL_OPTIONAL, OPTION_BIT(OPTION_ALL), command_top, NULL},
    {"traffic", POOL_NONE, OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_SECONDS), command_traffic,
     NULL},
    {"fleet", POOL_OPTIONAL, FLEET_OPTIONS, command_fleet, NULL},
};

static bool suits(const struct command *command, const struct options *options, struct text *why)
{
    text_add(why, command->name);
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (options->value[id] != NULL && !((command->options | COMMON_OPTIONS) & OPTION_BIT(id))) {
            text_add(why, " has no option ");
            return text_refuse(why, option_table[id].flag);
        }
    }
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
    text_add(why, "unknown command ");
    add_argument(why, options->command);
    add_suggestion(why, meant);
    return NULL;
}

bool command_check_step(const struct options *options, struct text *why)
{
    const struct command *command = find_command(options, why);
    if (command == NULL)
        return false;
    if (command->check == NULL || options_go_beyond(options, ~COMMON_OPTIONS))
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
    caps_choose_directory(options->value[OPTION_STATE_DIR]);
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
