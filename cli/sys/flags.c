#include "cli/sys/flags.h"

#include <stdio.h>
#include <string.h>

struct flag flag_at(const struct flag_table *table, int id)
{
    if (id >= SETTING_COUNT)
        return table->own[id - SETTING_COUNT];
    const struct setting *setting = &setting_table[id];
    return (struct flag){setting->flag, setting->short_flag, setting->hint, setting->help};
}

static bool has(const struct flag_table *table, int id)
{
    return table->has == NULL || table->has(id);
}

static bool is_named(struct flag flag, struct span name)
{
    if (name.data[1] != '-')
        return name.data[1] == flag.letter;
    return name.length - 2 == strlen(flag.name) &&
           memcmp(name.data + 2, flag.name, name.length - 2) == 0;
}

static int find(const struct flag_table *table, struct span name)
{
    for (int id = 0; id < table->count; id++)
        if (has(table, id) && is_named(flag_at(table, id), name))
            return id;
    return NO_FLAG;
}

struct typed_flag flag_take(const struct flag_table *table, char ***rest)
{
    char *word = *(*rest)++;
    struct span name = {word, word[1] == '-' ? strcspn(word, "=") : 2};
    struct typed_flag typed = {find(table, name), name, NULL};
    const char *hint = typed.id != NO_FLAG ? flag_at(table, typed.id).hint : "";
    if (word[name.length] != '\0')
        typed.value = word + name.length + (word[name.length] == '=');
    else if (*hint != '\0' && *hint != '[' && **rest != NULL && strncmp(**rest, "--", 2) != 0)
        typed.value = *(*rest)++;
    return typed;
}

const char *flag_nearest(const struct flag_table *table, struct span name)
{
    const char *meant = NULL;
    if (name.data[1] != '-')
        return NULL;
    struct nearest as_typed = nearest_to(span_after(name, 2));
    struct nearest nearest = nearest_to(span_of(setting_flag_for_synonym(as_typed.typed)));
    for (int id = 0; id < table->count; id++)
        if (has(table, id) && nearest_consider(&nearest, flag_at(table, id).name))
            meant = flag_at(table, id).name;
    return meant;
}

void flag_print(struct flag flag, int width)
{
    char name[64];
    snprintf(name, sizeof name, "--%s %s", flag.name, flag.hint);
    if (flag.letter != 0)
        printf("  -%c, %-*s%s\n", flag.letter, width, name, flag.help);
    else
        printf("      %-*s%s\n", width, name, flag.help);
}
