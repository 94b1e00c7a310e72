// Reads the file. The libraries for INI cut lines at 200 bytes or at a semicolon, as lists of rules
// cannot be.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/launcher/config.h"
#include "cli/launcher/launcher.h"

#define NO_KEY (-1)
#define LINE_MAX_BYTES (128 * 1024)
#define FILE_MAX_BYTES ((size_t)1024 * 1024)

static char *in_lower_case(const char *name)
{
    char *copy = formatted("%s", name);
    for (char *at = copy; *at != '\0'; at++)
        *at = ascii_lower(*at);
    return copy;
}

struct profile *config_find(struct profile *profiles, const char *name)
{
    struct profile *profile;
    char *key = in_lower_case(name);
    HASH_FIND_STR(profiles, key, profile);
    free(key);
    return profile;
}

struct reading {
    FILE *file;
    const char *path;
    struct profile *profiles;
    struct profile *profile; // of the latest heading
    int line;
    size_t size;   // so far
    int key;       // the latest under this heading, or NO_KEY
    size_t indent; // of its line
};

static _Noreturn void refuse_at(const struct reading *reading, int line, const char *reason)
{
    fail("%s:%d: %s", plain(reading->path), line, reason);
}

static _Noreturn void refuse(const struct reading *reading, const char *reason)
{
    refuse_at(reading, reading->line, reason);
}

// A line may end in LF, CRLF or CR.
static bool read_line(struct reading *reading, struct text *line)
{
    int byte;
    reading->line++;
    while ((byte = getc(reading->file)) != EOF && byte != '\n' && byte != '\r') {
        if (byte == '\0')
            refuse(reading, "this is not UTF-8 text; save the file as that, not as UTF-16");
        text_add_char(line, (char)byte);
        if (line->truncated)
            refuse(reading, "the line is too long");
    }
    reading->size += line->length + 1;
    if (reading->size > FILE_MAX_BYTES)
        refuse(reading, "the file is too long; the most is 1 MiB");
    if (ferror(reading->file))
        fail("cannot read %s: %s", quoted(reading->path), strerror(errno));
    if (byte == '\r' && (byte = getc(reading->file)) != '\n')
        ungetc(byte, reading->file);
    return byte != EOF || line->length > 0;
}

static void enter_profile(struct reading *reading, struct span name)
{
    char *copy = formatted("%.*s", (int)name.length, name.data);
    reading->key = NO_KEY;
    reading->profile = config_find(reading->profiles, copy);
    if (reading->profile != NULL) {
        free(copy);
        return;
    }
    reading->profile = zeroed_once(NULL, sizeof *reading->profile);
    reading->profile->name = copy;
    reading->profile->key = in_lower_case(copy);
    HASH_ADD_KEYPTR(hh, reading->profiles, reading->profile->key, name.length, reading->profile);
}

static bool is_comment(struct span text)
{
    return text.length == 0 || text.data[0] == '#' || text.data[0] == ';';
}

static void take_heading(struct reading *reading, struct span text)
{
    struct span name;
    struct span rest;
    if (!span_split(span_after(text, 1), "]", &name, &rest) || span_clean(name).length == 0 ||
        !is_comment(span_trim(rest)))
        refuse(reading, "a heading is a name in brackets on a line of its own, as in [backup]");
    enter_profile(reading, span_clean(name));
}

static void keep_value(struct reading *reading, char *value)
{
    struct profile *profile = reading->profile;
    char **kept = &profile->value[reading->key];
    if (*kept == NULL) {
        *kept = value;
        profile->line[reading->key] = reading->line;
        return;
    }
    if (!config_key_is_list(reading->key))
        refuse(reading, formatted("%s is given on line %d too; keep one of them",
                                  config_key_name(reading->key), profile->line[reading->key]));
    size_t length = strlen(*kept);
    if (length > POLICY_TEXT_MAX)
        refuse(reading,
               formatted("the list is too long; the most is %d bytes", (int)POLICY_TEXT_MAX));
    char *list = formatted("%s%s%s", *kept, length > 0 ? "\n" : "", value);
    free(*kept);
    *kept = list;
    free(value);
}

static void take_value(struct reading *reading, const char *typed)
{
    char reason[LOG_LINE_MAX];
    struct text why = text_in(reason, sizeof reason);
    char *value = config_value_clean(reading->key, typed);
    bool may_follow = *value == '\0' && config_key_is_list(reading->key);
    if (!may_follow && !config_value_check(reading->key, value, &why))
        refuse(reading, reason);
    keep_value(reading, value);
}

static void take_pair(struct reading *reading, struct span text)
{
    char reason[LOG_LINE_MAX];
    struct text why = text_in(reason, sizeof reason);
    struct span name;
    struct span value;
    if (!span_split(text, "=:", &name, &value))
        refuse(reading, "a line is KEY = VALUE, as in rate = 512k, or a heading, as in [backup]");
    if (reading->profile == NULL)
        enter_profile(reading, span_of(DEFAULT_PROFILE));
    char *key = formatted("%.*s", (int)span_trim(name).length, span_trim(name).data);
    if (!config_key_find(key, &reading->key, &why))
        refuse(reading, reason);
    free(key);
    take_value(reading, span_trim(value).data);
}

// People indent keys too, so a line goes on with a list only if it stands further in than its key.
static void take_line(struct reading *reading, const char *line)
{
    struct span text = span_trim(span_of(line));
    size_t indent = strspn(line, " \t");
    if (is_comment(text))
        return;
    if (reading->key != NO_KEY && config_key_is_list(reading->key) && indent > reading->indent) {
        take_value(reading, text.data);
    } else if (text.data[0] == '[') {
        take_heading(reading, text);
    } else {
        reading->indent = indent;
        take_pair(reading, text);
    }
}

// What no single line shows.
static void check_profile(const struct reading *reading, const struct profile *profile)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        char reason[LOG_LINE_MAX];
        struct text why = text_in(reason, sizeof reason);
        if (profile->value[id] == NULL)
            continue;
        if (setting_is(id, IS_LIST) && !config_value_check(id, profile->value[id], &why))
            refuse_at(reading, profile->line[id], reason);
        if (setting_is(id, IS_FIXED_RATE) && profile->value[SETTING_SCHEDULE] != NULL)
            refuse_at(reading, profile->line[id],
                      formatted("the schedule on line %d sets this limit too; keep one of them",
                                profile->line[SETTING_SCHEDULE]));
    }
}

struct profile *config_read(FILE *file, const char *path)
{
    static char *buffer;
    buffer = zeroed_once(buffer, LINE_MAX_BYTES);
    struct reading reading = {.file = file, .path = path, .key = NO_KEY};
    for (struct text line; line = text_in(buffer, LINE_MAX_BYTES), read_line(&reading, &line);)
        take_line(&reading, buffer);
    for (const struct profile *profile = reading.profiles; profile != NULL;
         profile = profile->hh.next)
        check_profile(&reading, profile);
    return reading.profiles;
}
