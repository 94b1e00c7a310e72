// The launcher's INI file. Each section is a profile, and each key a flag.
#ifndef CLI_LAUNCHER_CONFIG_H
#define CLI_LAUNCHER_CONFIG_H

#include <stdio.h>
#include <uthash.h>

#include "core/settings/settings.h"

#define DEFAULT_PROFILE "default"

// The settings, and after them those of the launcher's own flags that a profile can hold.
enum {
    KEY_PROGRESS = SETTING_COUNT,
    KEY_SUMMARY,
    KEY_COUNT,
};

struct profile {
    char *name;
    char *value[KEY_COUNT]; // NULL where not given
    int line[KEY_COUNT];
    char *key; // the name in lower case
    bool is_applied;
    UT_hash_handle hh;
};

// config_file.c. Returns the profiles in the file's order, with every value checked. It exits at
// the first bad line.
struct profile *config_read(FILE *file, const char *path);

// NULL if there is none of that name, in any letter case.
struct profile *config_find(struct profile *profiles, const char *name);

// config_key.c
const char *config_key_name(int key);
bool config_key_is_list(int key);
bool config_key_find(const char *typed, int *key, struct text *why);

// A new string, with the home directory in place of a leading ~ or $HOME.
char *config_expand_home(struct span path);

// The value without its comment, and with ~ expanded in a path. The caller frees it.
char *config_value_clean(int key, const char *typed);
bool config_value_check(int key, const char *value, struct text *why);

#endif
