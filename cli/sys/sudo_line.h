// A command for the user to paste into a shell.
#ifndef CLI_SYS_SUDO_LINE_H
#define CLI_SYS_SUDO_LINE_H

#include "core/base/text.h"

// "sudo bwthrottle", with the launcher's whole path unless it is where sudo looks.
void sudo_line_begin(struct text *line, const char *launcher);

// Adds a space and the word, in quotes if it needs them.
void sudo_line_add(struct text *line, const char *word);

#endif
