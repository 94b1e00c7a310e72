// Flags beat variables, which beat the named profiles from the last to the first, which beat
// [default]. A profile's values take the places of the variables that are not set, and from there
// on are treated like them.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/launcher/config.h"
#include "cli/launcher/launcher.h"
#include "cli/launcher/network.h"
#include "core/membership/membership_cap.h"
#include "core/os/home.h"
#include "core/os/settings_load.h"
#include "core/settings/setting_value.h"

#define PROFILES_MAX 64

static const char *path;
static struct profile *profiles;
static struct raw_settings typed; // before any profile
static const struct profile *origin[KEY_COUNT];
static const struct profile *applied[PROFILES_MAX]; // the strongest first
static size_t applied_count;

// HOME may be another user's, as under supervisord or setpriv. Then the account's own file comes
// first.
static const char *own_path(const char *in_home)
{
    char buffer[PATH_MAX];
    struct text account = text_in(buffer, sizeof buffer);
    struct stat status;
    const char *home = getenv("HOME");
    if (home == NULL || (stat(home, &status) == 0 ? status.st_uid == geteuid() : errno == ENOENT) ||
        !home_of_account(&account, geteuid()))
        return in_home;
    const char *in_account = formatted("%s/.config/bwthrottle/config", buffer);
    return access(in_home, R_OK) != 0 && access(in_account, F_OK) == 0 ? in_account : in_home;
}

// NULL for a user without a home.
static const char *usual_path(void)
{
    char buffer[PATH_MAX];
    struct text home = text_in(buffer, sizeof buffer);
    const char *base = getenv("XDG_CONFIG_HOME");
    if (base != NULL && base[0] == '/')
        return formatted("%s/bwthrottle/config", base);
    return home_find(&home, getenv("HOME"), geteuid())
               ? own_path(formatted("%s/.config/bwthrottle/config", buffer))
               : NULL;
}

// A command that asks for no profile runs without a file, as under another user's HOME.
static void read_profiles(struct options *options)
{
    struct stat status;
    path = options->config != NULL ? options->config : usual_path();
    bool is_asked_for = options->config != NULL || options->profile_count > 0;
    if (!is_asked_for && (path == NULL || stat(path, &status) != 0))
        return;
    if (path == NULL)
        fail("HOME is not set, so there are no profiles; name their file with --config");
    FILE *file = fopen(path, "re");
    if (file == NULL || fstat(fileno(file), &status) != 0)
        fail("cannot read the profiles in %s: %s", plain(path), strerror(errno));
    // Under sudo -E, it could have root write anywhere.
    if (options->user != NULL && options->config == NULL && status.st_uid != geteuid()) {
        if (is_asked_for)
            fail("with --user, root reads no profiles of another user, as those in %s; give their "
                 "settings as flags",
                 plain(path));
        fclose(file);
        return;
    }
    options->config_is_spent = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
    profiles = config_read(file, path);
    fclose(file);
}

static _Noreturn void refuse_profile(const char *name)
{
    char buffer[LOG_LINE_MAX];
    struct text known = text_in(buffer, sizeof buffer);
    for (const struct profile *profile = profiles; profile != NULL; profile = profile->hh.next) {
        text_add(&known, profile == profiles ? "" : ", ");
        text_add(&known, plain(profile->name));
    }
    fail("there is no profile %s in %s, which has %s%s", formatted("%s", quoted(name)), plain(path),
         profiles != NULL ? buffer : "none", known.truncated ? "..." : "");
}

static bool has(const struct raw_settings *raw, enum setting_id id)
{
    return raw->flag[id] != NULL || span_clean(span_of(raw->variable[id])).length > 0;
}

static bool is_main_limit(enum setting_id id)
{
    return setting_is(id, IS_FIXED_RATE) || id == SETTING_SCHEDULE;
}

// A rate for one direction leaves a timetable the other only if it is a flag.
static void raise_to_flags(struct raw_settings *raw)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (setting_is(id, IS_ONE_WAY) && has(raw, id) && raw->flag[id] == NULL)
            raw->flag[id] = raw->variable[id];
}

// `decided` marks the keys that a profile above has given, perhaps as empty.
static void put_below(struct options *options, const struct profile *profile, bool *decided)
{
    struct raw_settings *raw = &options->raw;
    bool has_preset = network_is_preset_given(raw);
    bool has_main = has_preset || has(raw, SETTING_RATE) || has(raw, SETTING_SCHEDULE) ||
                    (has(raw, SETTING_UP) && has(raw, SETTING_DOWN));
    if (!has_main && profile->value[SETTING_SCHEDULE] != NULL)
        raise_to_flags(raw);
    for (int key = 0; key < KEY_COUNT; key++) {
        const char *value = decided[key] ? NULL : profile->value[key];
        if (value == NULL || key == SETTING_PROFILE || (has_preset && key == SETTING_LATENCY))
            continue;
        decided[key] = true;
        if (key == KEY_PROGRESS && !options->progress) {
            parse_switch(span_of(value), &options->progress, TEXT_UNHEARD);
            origin[key] = profile;
        } else if (key == KEY_SUMMARY && options->summary == NULL) {
            options->summary = value;
            origin[key] = profile;
        } else if (key < SETTING_COUNT && !has(raw, key) && !(has_main && is_main_limit(key))) {
            raw->variable[key] = value;
            origin[key] = profile;
        }
    }
}

// Those that a profile names come right below it.
static void apply_named(struct options *options, const char *names, bool *decided)
{
    const char *pending[PROFILES_MAX] = {names};
    for (size_t count = 1; count > 0;) {
        const char *list = pending[--count];
        struct profile *profile = config_find(profiles, list);
        const char *comma = profile == NULL ? strrchr(list, ',') : NULL;
        if (comma != NULL)
            pending[count++] = formatted("%.*s", (int)(comma - list), list);
        struct span last = span_clean(span_of(comma != NULL ? comma + 1 : list));
        const char *name = formatted("%.*s", (int)last.length, last.data);
        if (profile == NULL && (profile = config_find(profiles, name)) == NULL)
            refuse_profile(name);
        if (profile->is_applied)
            continue;
        if (applied_count == PROFILES_MAX - 1)
            fail("at most %d profiles can apply at once", PROFILES_MAX - 1);
        profile->is_applied = true;
        applied[applied_count++] = profile;
        put_below(options, profile, decided);
        const char *below = profile->value[SETTING_PROFILE];
        if (below != NULL && *below != '\0')
            pending[count++] = below;
    }
}

void profiles_apply(struct options *options)
{
    bool decided[KEY_COUNT] = {false};
    typed = options->raw;
    read_profiles(options);
    for (size_t i = options->profile_count; i-- > 0;)
        apply_named(options, options->profiles[i], decided);
    if (config_find(profiles, DEFAULT_PROFILE) != NULL)
        apply_named(options, DEFAULT_PROFILE, decided);
    if (options->summary != NULL && *options->summary == '\0')
        options->summary = NULL;
}

static enum renewal_period period_of(const char *quota, uint64_t *bytes)
{
    enum renewal_period period = RENEWS_NEVER;
    *bytes = 0;
    if (quota != NULL)
        parse_renewing_quota(span_of(quota), bytes, &period, TEXT_UNHEARD);
    return period;
}

static bool is_default(const struct profile *profile)
{
    return profile != NULL && strcmp(profile->key, DEFAULT_PROFILE) == 0;
}

static bool has_stored_cap(struct span pool, const char *state_dir)
{
    struct store store;
    char name[POOL_NAME_MAX + 1];
    return parse_pool_name(pool, name, TEXT_UNHEARD) &&
           cap_may_be_stored(&store, store_find(&store, name, state_dir, getenv("HOME")));
}

// The profile's pool with its cap, and what the job says about its own traffic there.
static struct settings *cap_of(const struct profile *profile, const struct raw_settings *job,
                               bool renews, struct raw_settings *kept)
{
    static const enum setting_id terms[] = {SETTING_QUOTA, SETTING_QUOTA_RESET,
                                            SETTING_QUOTA_DIRECTION, SETTING_QUOTA_DEVICE};
    static const enum setting_id own[] = {SETTING_EXCEPT, SETTING_QUOTA_RATE, SETTING_STATE_DIR};
    char message[LOG_LINE_MAX];
    struct text why = text_in(message, sizeof message);
    struct raw_settings raw = {.home = job->home};
    struct settings *settings = zeroed_once(NULL, sizeof *settings);
    raw.variable[SETTING_POOL] = profile->value[SETTING_POOL];
    for (size_t i = 0; i < COUNT_OF(terms) && renews; i++)
        raw.variable[terms[i]] = profile->value[terms[i]];
    for (size_t i = 0; i < COUNT_OF(own); i++)
        raw.variable[own[i]] = raw_in_force(job, own[i]);
    if (!settings_load(settings, &raw, &why))
        profiles_refuse(message);
    *kept = raw;
    return settings;
}

// Another cap, or `--quota off`, is meant to take the place of one in [default] or under a flag's
// --pool. Of profiles that are named side by side, each keeps its own.
static void keep_cap(struct job *job, const struct profile *profile)
{
    struct raw_settings *raw = &job->options.raw;
    const char *pool = profile->value[SETTING_POOL];
    uint64_t bytes;
    if (pool == NULL || *pool == '\0')
        return;
    bool renews = period_of(profile->value[SETTING_QUOTA], &bytes) != RENEWS_NEVER;
    bool is_chosen = origin[SETTING_QUOTA] == profile;
    bool is_beside =
        period_of(raw_in_force(raw, SETTING_QUOTA), &bytes) == RENEWS_NEVER && bytes > 0;
    struct span chosen = span_clean(span_of(raw_in_force(raw, SETTING_POOL)));
    bool is_same_pool =
        chosen.length == strlen(pool) && memcmp(chosen.data, pool, chosen.length) == 0;
    bool is_side_by_side = !is_same_pool && !is_default(profile) && origin[SETTING_POOL] != NULL;
    bool is_kept = renews ? is_beside || (is_chosen && !is_same_pool)
                          : !is_same_pool && (is_beside || !has(raw, SETTING_QUOTA));
    if (!is_side_by_side && !is_kept)
        return;
    struct raw_settings flags;
    struct settings *cap = cap_of(profile, raw, renews, &flags);
    if (!renews && (!has_stored_cap(span_of(cap->pool), cap->state_dir) ||
                    (!is_side_by_side && has_stored_cap(chosen, cap->state_dir)))) {
        free(cap);
        return;
    }
    if (job->cap_count == COUNT_OF(job->caps))
        fail("the profiles name more pools with caps than can hold at once");
    job->cap_flags[job->cap_count] = flags;
    job->caps[job->cap_count++] = cap;
    for (enum setting_id id = SETTING_QUOTA; id <= SETTING_QUOTA_DEVICE && renews; id++)
        if (origin[id] == profile && id != SETTING_QUOTA_RATE)
            raw->variable[id] = NULL;
}

void profiles_keep_caps(struct job *job)
{
    for (size_t i = applied_count; i-- > 0;)
        keep_cap(job, applied[i]);
}

void profiles_check_cap(const struct job *job)
{
    const struct profile *profile = origin[SETTING_QUOTA];
    if (is_default(profile) && job->settings.quota_period != RENEWS_NEVER &&
        profile->value[SETTING_POOL] == NULL &&
        !has_stored_cap(span_of(job->settings.pool), job->settings.state_dir))
        fail("%s: every pool would get this cap once more; give [default] its pool too, as in pool "
             "= %s",
             setting_origin(SETTING_QUOTA), job->settings.pool);
}

const char *setting_origin(int key)
{
    static char buffer[PATH_MAX + 128];
    if (origin[key] != NULL) {
        int length = snprintf(buffer, PATH_MAX, "%.4000s:%d:", plain(path), origin[key]->line[key]);
        snprintf(buffer + length, 128, " [%.64s] %s", plain(origin[key]->name),
                 config_key_name(key));
    } else if (key >= SETTING_COUNT || typed.flag[key] != NULL) {
        snprintf(buffer, sizeof buffer, "--%s", config_key_name(key));
    } else {
        return setting_table[key].variable;
    }
    return buffer;
}

_Noreturn void profiles_refuse(const char *message)
{
    for (int key = 0; key < SETTING_COUNT; key++) {
        size_t length = strlen(setting_table[key].variable);
        if (origin[key] != NULL && strncmp(message, setting_table[key].variable, length) == 0 &&
            message[length] == '=')
            fail("%s%s", setting_origin(key), message + length);
    }
    fail("%s", message);
}

// A rate for one direction that was folded into a timetable no longer counts as given.
static bool is_in_force(const struct job *job, int key)
{
    if (key >= SETTING_COUNT)
        return key == KEY_PROGRESS ? job->options.progress : job->options.summary != NULL;
    return job->settings.given[key] ||
           (setting_is(key, IS_ONE_WAY) && job->options.raw.flag[key] != NULL);
}

void profiles_explain(const struct job *job)
{
    const char *separator = "\n";
    if (job->options.summary != NULL)
        printf("summary         %s\n", plain(job->options.summary));
    for (int key = 0; key < KEY_COUNT; key++) {
        if (!is_in_force(job, key))
            continue;
        const char *where = setting_origin(key);
        const char *kind = origin[key] != NULL ? "" : *where == '-' ? "the flag " : "the variable ";
        printf("%s%-15s from %s%s\n", separator, config_key_name(key), kind, where);
        separator = "";
    }
}
