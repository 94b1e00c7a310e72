#include "cli/ctl/status/metrics.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "cli/ctl/base/labels.h"
#include "core/base/hash.h"

#define PREFIX "bwthrottle_"
#define LABELS_MAX 4096

struct series {
    UT_hash_handle hh;
    char value[32];
    char labels[];
};

struct family {
    const char *name;
    const char *type;
    const char *help;
    struct series *series; // by labels, in the order of their coming
    struct family *next;
};

static struct family *families;

// The sample in hand.
static struct family *family;
static struct text labels;

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (memory == NULL)
        err(EXIT_FAILURE, NULL);
    return memory;
}

void metrics_begin_sample(const char *name, const char *type, const char *help)
{
    static char buffer[LABELS_MAX];
    labels = text_in(buffer, sizeof buffer);
    for (family = families; family != NULL; family = family->next)
        if (strcmp(family->name, name) == 0)
            return;
    family = allocate(sizeof *family);
    *family = (struct family){.name = name, .type = type, .help = help};
    LL_APPEND(families, family);
}

// A label is a JSON string that knows only three escapes. The others stay, as plain text.
void metrics_add_label(const char *name, const char *value)
{
    struct label json;
    struct text text = text_in(json.text, sizeof json.text);
    text_add_json(&text, value);
    text_add(&labels, labels.length > 0 ? "," : "");
    text_add(&labels, name);
    text_add(&labels, "=");
    for (const char *at = json.text; *at != '\0'; at++) {
        if (*at == '\\') {
            at++;
            text_add(&labels, *at == '\\' || *at == '"' || *at == 'n' ? "\\" : "\\\\");
        }
        text_add_char(&labels, *at);
    }
}

void metrics_end_sample(const char *format, ...)
{
    struct series *series;
    HASH_FIND(hh, family->series, labels.data, labels.length, series);
    if (series != NULL)
        return;
    series = allocate(sizeof *series + labels.length + 1);
    memcpy(series->labels, labels.data, labels.length);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(series->value, sizeof series->value, format, arguments);
    va_end(arguments);
    HASH_ADD_KEYPTR(hh, family->series, series->labels, labels.length, series);
}

void metrics_print(void)
{
    for (const struct family *each = families; each != NULL; each = each->next) {
        printf("# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", each->name, each->help,
               each->name, each->type);
        for (const struct series *series = each->series; series != NULL; series = series->hh.next)
            printf(PREFIX "%s{%s} %s\n", each->name, series->labels, series->value);
    }
}
