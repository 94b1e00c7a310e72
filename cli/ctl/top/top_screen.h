// What top has on the terminal.
#ifndef CLI_CTL_TOP_TOP_SCREEN_H
#define CLI_CTL_TOP_TOP_SCREEN_H

#include "cli/ctl/top/top_table.h"

struct top_screen {
    size_t selected; // a row of the table
    size_t first;    // the row at the top
    bool shows_help;
    char message[LOG_LINE_MAX];
    // While `prompt` is not "", the bottom line takes input.
    char prompt[POOL_NAME_MAX + 32];
    char input[48];
};

// How many rows of the table fit.
size_t screen_capacity(void);

// Scrolls the selected row into sight, and draws everything.
void screen_draw(struct top_screen *screen, const struct table *table);

#endif
