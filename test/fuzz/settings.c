// Reads the input as an environment, with "|" between variables and "-" before those that stand
// for flags. What is accepted must read the same after it was exported to a child.
#include "core/os/settings_load.h"
#include "core/settings/explain.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define VARIABLES_MAX 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct settings parent, child;

static void check_is_one_line(const char *line, size_t length)
{
    assert(length > 0 && line[length - 1] == '\n');
    for (size_t i = 0; i + 1 < length; i++)
        assert((unsigned char)line[i] >= ' ');
}

static void check_child_agrees(const struct raw_settings *raw)
{
    static char values[SETTING_COUNT][POLICY_TEXT_MAX + 1];
    static char explanations[2][EXPLAIN_MAX];
    struct raw_settings inherited = {0};
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        struct text value = text_in(values[id], sizeof values[id]);
        inherited.variable[id] = settings_export(&parent, raw, id, &value) ? value.data : NULL;
    }
    struct text expected = text_in(explanations[0], EXPLAIN_MAX);
    struct text actual = text_in(explanations[1], EXPLAIN_MAX);
    bool parsed = settings_load(&child, &inherited, &actual);
    assert(parsed);
    explain_settings(&parent, NULL, 0, &expected);
    explain_settings(&child, NULL, 0, &actual);
    assert(!expected.truncated && strcmp(expected.data, actual.data) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *input = strndup((const char *)data, size);
    char *levels[2][VARIABLES_MAX + 1] = {{NULL}};
    size_t counts[2] = {0};
    for (char *rest = input; rest && counts[0] + counts[1] < VARIABLES_MAX;) {
        char *assignment = strsep(&rest, "|");
        bool is_flag = assignment[0] == '-';
        levels[is_flag][counts[is_flag]++] = assignment + is_flag;
    }
    struct raw_settings raw;
    struct raw_settings flags;
    settings_gather(&raw, levels[0]);
    settings_gather(&flags, levels[1]);
    memcpy(raw.flag, flags.variable, sizeof raw.flag);
    raw.tz = raw.tzdir = NULL; // they name files

    char reason[LOG_LINE_MAX];
    struct text why = text_in(reason, sizeof reason);
    log_setup(LEVEL_DEBUG, check_is_one_line);
    if (settings_load(&parent, &raw, &why)) {
        settings_warn(&parent, levels[0]);
        check_child_agrees(&raw);
    } else {
        text_add(&why, "\n");
        check_is_one_line(why.data, why.length);
    }
    free(input);
    return 0;
}
