// The keys of a profile, and their values.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/config.h"
#include "cli/launcher/launcher.h"
#include "core/os/home.h"
#include "core/settings/setting_value.h"

const char *config_key_name(int key)
{
    static const char *const own[KEY_COUNT - SETTING_COUNT] = {"progress", "summary"};
    return key < SETTING_COUNT ? setting_table[key].flag : own[key - SETTING_COUNT];
}

static bool key_is(int key, enum setting_trait trait)
{
    if (key == KEY_SUMMARY)
        return setting_is(SETTING_STATS, trait);
    return key < SETTING_COUNT && setting_is(key, trait);
}

bool config_key_is_list(int key)
{
    return key_is(key, IS_LIST);
}

// A flag or a variable that was pasted in as it stood is understood too.
bool config_key_find(const char *typed, int *key, struct text *why)
{
    struct span name = span_clean(span_of(typed));
    if (!span_take_prefix(&name, "--"))
        span_take_prefix(&name, SETTING_PREFIX);
    struct nearest nearest = nearest_to(name);
    for (*key = 0; *key < KEY_COUNT; ++*key)
        if (strcmp(nearest.typed, config_key_name(*key)) == 0)
            return true;
    int meant = (int)setting_nearest(&nearest);
    meant = meant != SETTING_COUNT ? meant : KEY_COUNT;
    for (int own = SETTING_COUNT; own < KEY_COUNT; own++)
        if (nearest_consider(&nearest, config_key_name(own)))
            meant = own;
    text_add(why, "unknown key ");
    text_add_quoted(why, typed, strlen(typed));
    if (meant == KEY_COUNT)
        return text_refuse(why, "; the keys are the flags of bwthrottle --help");
    text_add(why, "; did you mean ");
    text_add(why, config_key_name(meant));
    return text_refuse(why, "?");
}

// In a list a semicolon also ends an entry, so what follows is a comment only if it is plain words.
static bool could_be_an_entry(const char *rest)
{
    struct span word = span_trim(span_head(span_of(rest), strcspn(rest, "#")));
    struct span others;
    struct match match;
    if (strcspn(rest, "0123456789=:") < strcspn(rest, "#"))
        return true;
    span_split(word, " \t,;", &word, &others);
    return word.length > 0 && match_parse(word, &match, TEXT_UNHEARD) &&
           (match.kind != MATCH_NAME || strchr(match.name, '.') != NULL);
}

// A comment starts after a blank, and not within quotes.
static struct span without_comment(int key, const char *typed)
{
    const char *closing = *typed == '"' || *typed == '\'' ? strchr(typed + 1, *typed) : NULL;
    const char *at = closing != NULL ? closing : typed;
    for (; *at != '\0'; at++) {
        bool follows_blank = at == typed || at[-1] == ' ' || at[-1] == '\t';
        if (follows_blank &&
            (*at == '#' || (*at == ';' && !(key_is(key, IS_LIST) && could_be_an_entry(at + 1)))))
            break;
    }
    return span_clean((struct span){typed, (size_t)(at - typed)});
}

char *config_expand_home(struct span path)
{
    char buffer[PATH_MAX];
    struct text home = text_in(buffer, sizeof buffer);
    struct span below = path;
    if (path_take_home(&below) && home_find(&home, getenv("HOME"), geteuid()))
        path = below;
    return formatted("%s%.*s", buffer, (int)path.length, path.data);
}

char *config_value_clean(int key, const char *typed)
{
    struct span value = without_comment(key, typed);
    return key_is(key, IS_PATH) ? config_expand_home(value)
                                : formatted("%.*s", (int)value.length, value.data);
}

bool config_value_check(int key, const char *value, struct text *why)
{
    static struct settings *trial;
    trial = zeroed_once(trial, sizeof *trial);
    bool is_on;
    if (key == KEY_SUMMARY || (*value == '\0' && key_is(key, MAY_BE_EMPTY)))
        return true;
    value_blame(why, config_key_name(key), value);
    if (key == KEY_PROGRESS)
        return parse_switch(span_of(value), &is_on, why);
    if (key == SETTING_STATE_DIR && *value != '/' && !span_is(span_of(value), "off"))
        return text_refuse(why,
                           "each working directory would get a cap of its own; begin with / or ~/");
    trial->strings_used = 0;
    trial->policy_text = (struct policy_text){"", "", ""};
    policy_clear(&trial->policy);
    return setting_parse_value(trial, key, span_of(value), NULL, why);
}
