// The text of --help.
#ifndef CLI_CTL_BASE_HELP_H
#define CLI_CTL_BASE_HELP_H

void print_help(void);

#endif
