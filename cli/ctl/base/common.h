// What the commands of bwthrottlectl have in common.
#ifndef CLI_CTL_BASE_COMMON_H
#define CLI_CTL_BASE_COMMON_H

#include "cli/ctl/base/options.h"
#include "core/shared/shared.h"

#define EXIT_USAGE 2

// Prints one line on stderr, and returns `status`.
int complain(int status, const char *message);

// Warns on stderr if a rate is a bare number that was probably meant as KiB.
void hint_at_units(const struct options *options, int id);

// Lays the settings on these topics over `settings`.
bool read_settings(const struct options *options, unsigned topics, struct settings *settings,
                   struct text *why);

const struct shared_home *ctl_home(void);

#endif
