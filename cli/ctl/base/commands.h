// The commands of bwthrottlectl. Each returns the exit status.
#ifndef CLI_CTL_BASE_COMMANDS_H
#define CLI_CTL_BASE_COMMANDS_H

#include "cli/ctl/base/common.h"

// edit/
int command_set(const struct options *options);
int command_remove(const struct options *options);
int command_edit(const struct options *options); // those in the table of edit/edits.c

// status/
int command_list(const struct options *options);
int command_status(const struct options *options);
int command_peers(const struct options *options);
int command_traffic(const struct options *options);

int command_top(const struct options *options);
int command_fleet(const struct options *options);
int command_play(const struct options *options);

// main.c: any command that can be a step of a scenario.
int command_run_step(const struct options *options);

// Whether the options of such a step, of `set`, or of an edit can be read. They change nothing.
bool command_check_step(const struct options *options, struct text *why);
bool set_check(const struct options *options, struct text *why);
bool edit_check(const struct options *options, struct text *why);

void print_help(void);

#endif
