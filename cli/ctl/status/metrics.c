#include "cli/ctl/status/metrics.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "cli/ctl/base/labels.h"
#include "core/base/hash.h"

#define PREFIX "bwthrottle_"

struct series {
    UT_hash_handle hh;
    char value[32];
    char labels[];
};

struct family {
    const char *name;
    const char *help;
    struct series *series; // by labels, in the order of their coming
    struct family *next;
};

static struct family *families;

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (memory == NULL)
        err(EXIT_FAILURE, NULL);
    return memory;
}

static struct family *family_named(const char *name, const char *help)
{
    struct family *family;
    for (family = families; family != NULL; family = family->next)
        if (strcmp(family->name, name) == 0)
            return family;
    family = allocate(sizeof *family);
    *family = (struct family){.name = name, .help = help};
    LL_APPEND(families, family);
    return family;
}

// A label is a JSON string that knows only three escapes. The others stay, as plain text.
void metrics_spell_label(struct text *labels, const char *name, const char *value)
{
    struct label json;
    struct text text = text_in(json.text, sizeof json.text);
    text_add_json(&text, value);
    text_add(labels, ",");
    text_add(labels, name);
    text_add(labels, "=");
    for (const char *at = json.text; *at != '\0'; at++) {
        if (*at == '\\') {
            at++;
            text_add(labels, *at == '\\' || *at == '"' || *at == 'n' ? "\\" : "\\\\");
        }
        text_add_char(labels, *at);
    }
}

void metrics_add(const char *name, const char *help, const char *labels, const char *value)
{
    struct family *family = family_named(name, help);
    struct series *series;
    size_t length = strlen(labels);
    HASH_FIND(hh, family->series, labels, length, series);
    if (series != NULL)
        return;
    series = allocate(sizeof *series + length + 1);
    memcpy(series->labels, labels, length + 1);
    snprintf(series->value, sizeof series->value, "%s", value);
    HASH_ADD_KEYPTR(hh, family->series, series->labels, length, series);
}

void metrics_print(void)
{
    for (const struct family *each = families; each != NULL; each = each->next) {
        bool is_counter =
            span_take_suffix(&(struct span){each->name, strlen(each->name)}, "_total");
        printf("# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", each->name, each->help,
               each->name, is_counter ? "counter" : "gauge");
        for (const struct series *series = each->series; series != NULL; series = series->hh.next)
            printf(PREFIX "%s{%s} %s\n", each->name, series->labels + 1, series->value);
    }
}
