#include "core/settings/settings.h"

#include "core/base/base.h"
#include "core/settings/setting_value.h"

#include <string.h>

// Once drop_replaced_variables has run, a setting has a flag or a variable, and never both.
static bool is_flag(const struct raw_settings *raw, enum setting_id id)
{
    return raw->flag[id] != NULL;
}

static bool is_set(const char *typed)
{
    return typed != NULL && span_clean(span_of(typed)).length > 0;
}

static void add_name(struct text *why, const struct raw_settings *raw, enum setting_id id)
{
    text_add(why, is_flag(raw, id) ? "--" : "");
    text_add(why, is_flag(raw, id) ? setting_table[id].flag : setting_table[id].variable);
}

static struct text *blame(struct text *why, const struct raw_settings *raw, enum setting_id id)
{
    add_name(why, raw, id);
    value_blame(why, "", raw_in_force(raw, id));
    return why;
}

bool path_take_home(struct span *path)
{
    static const char spellings[][8] = {"~", "$HOME", "${HOME}"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        size_t length = strlen(spellings[i]);
        if (path->length >= length && memcmp(path->data, spellings[i], length) == 0 &&
            (path->length == length || path->data[length] == '/')) {
            *path = span_after(*path, length);
            return true;
        }
    }
    return false;
}

// Not inlined, which would cost every start a page fault for each page of its buffers.
__attribute__((noinline)) static bool parse_below_home(struct settings *settings,
                                                       enum setting_id id, const char *home,
                                                       struct span below, struct text *why)
{
    char buffer[SETTINGS_PATH_SIZE + 1];
    struct text path = text_in(buffer, sizeof buffer);
    if (home == NULL)
        return text_refuse(why, "there is no home directory; write the whole path");
    text_add(&path, home);
    text_add_bytes(&path, below.data, below.length);
    return setting_parse_value(settings, id, span_of(buffer), NULL, why);
}

static bool apply(struct settings *settings, const struct raw_settings *raw, enum setting_id id,
                  const char *directory, struct text *why)
{
    const char *typed = raw_in_force(raw, id);
    if (typed == NULL || (!is_set(typed) && (!is_flag(raw, id) || setting_is(id, MAY_BE_EMPTY))))
        return true;
    char buffer[LOG_LINE_MAX];
    struct text reason = text_in(buffer, sizeof buffer);
    struct span below = span_clean(span_of(typed));
    if (setting_is(id, IS_PATH) && path_take_home(&below)
            ? parse_below_home(settings, id, raw->home, below, &reason)
            : setting_parse_value(settings, id, span_of(typed), directory, &reason)) {
        settings->given[id] = true;
        return true;
    }
    add_name(why, raw, id);
    if (setting_is(id, IS_LIST))
        text_add(why, ": "); // the reason quotes the entry
    else
        value_blame(why, "", typed);
    if (setting_is(id, IS_FIXED_RATE) && network_find_preset(span_of(typed)) != NULL)
        return text_refuse(why, "that is a preset, which goes after --network");
    return text_refuse(why, reason.data);
}

// Among the flags, or else among the variables.
static bool check_one_main_limit(const struct raw_settings *raw, bool of_flags, struct text *why)
{
    const char *const *typed = of_flags ? raw->flag : raw->variable;
    for (enum setting_id id = 0; is_set(typed[SETTING_SCHEDULE]) && id < SETTING_COUNT; id++) {
        if (setting_is(id, IS_FIXED_RATE) && is_set(typed[id])) {
            add_name(blame(why, raw, id), raw, SETTING_SCHEDULE);
            return text_refuse(why, " sets this limit too; keep only one of them");
        }
    }
    return true;
}

// A variable that a flag replaces is not read, so a bad one does no harm.
static void drop_replaced_variables(struct raw_settings *raw)
{
    bool replaces_main = raw->flag[SETTING_RATE] != NULL || raw->flag[SETTING_SCHEDULE] != NULL ||
                         (raw->flag[SETTING_UP] != NULL && raw->flag[SETTING_DOWN] != NULL) ||
                         network_names_preset(span_of(raw->flag[SETTING_NETWORK]));
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (raw->flag[id] != NULL ||
            (replaces_main && (setting_is(id, IS_FIXED_RATE) || id == SETTING_SCHEDULE)))
            raw->variable[id] = NULL;
}

// --up or --down beats a SCHEDULE variable in its own direction, and leaves it the other.
static void fold_flag_into_schedule(struct settings *settings)
{
    struct schedule *schedule = &settings->policy.schedule;
    enum direction fixed = settings->given[SETTING_UP] ? UP : DOWN;
    for (size_t i = 0; i < schedule->count; i++)
        schedule->entries[i].rate[fixed] = settings->rate[fixed];
    settings->rate[fixed] = RATE_UNLIMITED;
    settings->given[SETTING_UP] = settings->given[SETTING_DOWN] = false;

    setting_respell_schedule(settings);
}

void settings_clear(struct settings *settings)
{
    memset(settings, 0, offsetof(struct settings, policy));
    settings->retry = (struct retry_settings){
        .cost = 5, .timeout_cost = 10, .regeneration = 1, .window_ns = 5 * NS_PER_S};
    settings->terms = JOB_TERMS_DEFAULT;
    settings->log = LEVEL_WARN;
    settings->policy_text = (struct policy_text){"", "", ""};
    policy_clear(&settings->policy);
}

static bool has_flags(const struct raw_settings *raw)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (raw->flag[id] != NULL)
            return true;
    return false;
}

static bool gives_fixed_rate(const struct settings *settings)
{
    return settings->given[SETTING_RATE] || settings->given[SETTING_UP] ||
           settings->given[SETTING_DOWN];
}

// Later beats earlier, so a preset comes first, and UP and DOWN come last.
static int turn_of(enum setting_id id)
{
    return setting_is(id, IS_PRESET) ? 0 : setting_is(id, IS_ONE_WAY) ? 2 : 1;
}

static bool apply_all(struct settings *settings, const struct raw_settings *raw, bool of_flags,
                      const char *directory, struct text *why)
{
    if (!check_one_main_limit(raw, of_flags, why))
        return false;
    for (int turn = 0; turn <= 2; turn++)
        for (enum setting_id id = 0; id < SETTING_COUNT; id++)
            if (is_flag(raw, id) == of_flags && turn_of(id) == turn && id != SETTING_ONLY &&
                !apply(settings, raw, id, directory, why))
                return false;
    return true;
}

enum setting_id settings_network_cause(const struct settings *settings)
{
    for (enum setting_id id = 0; settings->network.is_set && id < SETTING_COUNT; id++)
        if (setting_is(id, SLOWS_NETWORK) && settings->given[id])
            return id;
    return settings->network.has_rules ? SETTING_RULES : SETTING_COUNT;
}

static bool check_engine(const struct settings *settings, const struct raw_settings *raw,
                         struct text *why)
{
    enum setting_id id = settings_network_cause(settings);
    if (id == SETTING_COUNT || settings->engine != ENGINE_PRELOAD)
        return true;
    add_name(why, raw, id);
    text_add(why, " needs the relay, which ");
    add_name(why, raw, SETTING_ENGINE);
    return text_refuse(why, "=preload rules out; keep only one of them");
}

static bool check_cap(const struct settings *settings, const struct raw_settings *raw,
                      struct text *why)
{
    if (settings->quota_period != RENEWS_NEVER && settings->pool[0] == '\0')
        return text_refuse(blame(why, raw, SETTING_QUOTA),
                           "a quota that renews is stored under a pool's name; add --pool NAME or "
                           "BWTHROTTLE_POOL");
    return renewal_suits(settings->quota_reset, settings->quota_period, TEXT_UNHEARD) ||
           renewal_suits(settings->quota_reset, settings->quota_period,
                         blame(why, raw, SETTING_QUOTA_RESET));
}

bool auto_settings_check(const struct auto_bounds *bounds, struct text *why)
{
    if (bounds->most == RATE_UNLIMITED || bounds->least <= bounds->most)
        return true;
    text_add(why, "--auto-min (BWTHROTTLE_AUTO_MIN) is ");
    text_add_rate(why, bounds->least);
    text_add(why, ", which is above the ");
    text_add_rate(why, bounds->most);
    return text_refuse(why, " of --auto-max (BWTHROTTLE_AUTO_MAX)");
}

// A trace stands in for the rate of a preset, or one for both ways.
static void complete_network(struct settings *settings)
{
    settings->network.has_rules = rules_need_relay(&settings->policy.rules);
    settings->network.is_set |= settings->network.has_rules;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        if (settings->trace[direction] != NULL &&
            !settings->given[direction == UP ? SETTING_UP : SETTING_DOWN])
            settings->rate[direction] = RATE_UNLIMITED;
}

bool settings_parse(struct settings *settings, const struct raw_settings *raw,
                    const char *directory, struct text *why)
{
    struct raw_settings in_force = *raw;
    drop_replaced_variables(&in_force);
    settings_clear(settings);
    if (!apply(settings, &in_force, SETTING_DISABLE, directory, why))
        return false;
    if (settings->disable && !has_flags(raw))
        return true;

    if (!apply_all(settings, &in_force, false, directory, why) ||
        !apply_all(settings, &in_force, true, directory, why) ||
        !apply(settings, &in_force, SETTING_ONLY, directory, why))
        return false;
    complete_network(settings);
    if (settings->policy.schedule.count > 0 && gives_fixed_rate(settings))
        fold_flag_into_schedule(settings);
    if (settings->policy.schedule.count > 0) // it beats a preset's rates
        settings->rate[UP] = settings->rate[DOWN] = RATE_UNLIMITED;
    return check_engine(settings, &in_force, why) && check_cap(settings, &in_force, why) &&
           auto_settings_check(&settings->auto_bounds, why);
}

bool settings_limit_bytes(const struct settings *settings)
{
    return rates_limit(settings->rate) || terms_limit(&settings->terms) || settings->quota > 0 ||
           settings->network.is_set || settings->policy.rules.count > 0 ||
           settings->policy.schedule.count > 0;
}

static bool has_auto(const uint64_t rate[DIRECTIONS])
{
    return rate[UP] == RATE_AUTO || rate[DOWN] == RATE_AUTO;
}

bool settings_use_auto(const struct settings *settings)
{
    const struct schedule *schedule = &settings->policy.schedule;
    for (size_t i = 0; i < schedule->count; i++)
        if (has_auto(schedule->entries[i].rate))
            return true;
    return has_auto(settings->rate);
}

static const char *exported_string(const struct settings *settings, const struct raw_settings *raw,
                                   enum setting_id id)
{
    switch (id) {
    case SETTING_UP:
    case SETTING_DOWN:
        return NULL;
    case SETTING_SCHEDULE:
        return settings->policy_text.schedule;
    case SETTING_TRACE_UP:
        return settings->trace[UP];
    case SETTING_TRACE_DOWN:
        return settings->trace[DOWN];
    case SETTING_STATS:
        return settings->stats;
    case SETTING_STATE_DIR:
        return settings->state_dir;
    case SETTING_LOG_FILE:
        return settings->log_file;
    default:
        return raw_in_force(raw, id);
    }
}

bool settings_export(const struct settings *settings, const struct raw_settings *raw,
                     enum setting_id id, struct text *value)
{
    if (id == SETTING_RATE) {
        if (gives_fixed_rate(settings))
            spell_rate_pair(settings->rate, value);
        return gives_fixed_rate(settings);
    }
    const char *string = settings->given[id] ? exported_string(settings, raw, id) : NULL;
    if (string != NULL)
        text_add(value, string);
    return string != NULL;
}
