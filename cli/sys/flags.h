// The flags of both commands. A flag's id is that of its setting, and a command's own flags follow
// from SETTING_COUNT on. None can be abbreviated, so that a new one never breaks a script.
//
// getopt is not used: it abbreviates, and its messages repeat what was typed, which may be a
// password.
#ifndef CLI_SYS_FLAGS_H
#define CLI_SYS_FLAGS_H

#include "core/settings/settings.h"

#define NO_FLAG (-1)

struct flag {
    const char *name; // without its dashes
    char letter;      // or 0
    const char *hint; // "RATE"; empty for a switch, and in brackets for an optional value
    const char *help;
};

struct flag_table {
    int count;              // of all ids
    const struct flag *own; // the first has the id SETTING_COUNT
    bool (*has)(int id);    // NULL if the command takes every setting
};

struct flag flag_at(const struct flag_table *table, int id);

struct typed_flag {
    int id;           // or NO_FLAG
    struct span name; // with its dashes, at the start of its word
    char *value;      // NULL if there is none; a switch has only what is attached to it
};

static inline bool is_flag_word(const char *word)
{
    return word != NULL && word[0] == '-' && word[1] != '\0';
}

// Takes the flag at `*rest`, and its value: "--rate 1M", "--rate=1M", "-r 1M" or "-r1M".
struct typed_flag flag_take(const struct flag_table *table, char ***rest);

// The name that an unknown flag was probably meant to have, or NULL.
const char *flag_nearest(const struct flag_table *table, struct span name);

// Its line in --help. `width` is that of the name with its hint.
void flag_print(struct flag flag, int width);

#endif
