#include "core/settings/settings.h"

#include "core/settings/setting_value.h"

#include <string.h>
#include <time.h>

enum given_as {
    AS_VARIABLE,
    AS_FLAG,
};

static const char *typed_in(const struct raw_settings *raw, enum given_as given_as,
                            enum setting_id id)
{
    return given_as == AS_FLAG ? raw->flag[id] : raw->variable[id];
}

static bool is_set(const char *typed)
{
    return typed != NULL && span_clean(span_of(typed)).length > 0;
}

static void add_name(struct text *why, enum given_as given_as, enum setting_id id)
{
    text_add(why, given_as == AS_FLAG ? "--" : "");
    text_add(why, given_as == AS_FLAG ? setting_table[id].flag : setting_table[id].variable);
}

static bool is_list(enum setting_id id)
{
    return id == SETTING_RULES || id == SETTING_EXCEPT || id == SETTING_SCHEDULE;
}

// An empty flag cancels its variable where "none" makes sense. An empty --rate is more likely an
// unset shell variable, and must not run unlimited.
static bool may_be_empty(enum setting_id id)
{
    return id == SETTING_RULES || id == SETTING_EXCEPT || id == SETTING_POOL ||
           id == SETTING_STATS || id == SETTING_LOG_FILE;
}

static bool apply(struct settings *settings, const struct raw_settings *raw, enum given_as given_as,
                  enum setting_id id, struct text *why)
{
    const char *typed = typed_in(raw, given_as, id);
    if (typed == NULL || (!is_set(typed) && (given_as == AS_VARIABLE || may_be_empty(id))))
        return true;
    char buffer[LOG_LINE_MAX];
    struct text reason = text_in(buffer, sizeof buffer);
    if (setting_parse_value(settings, id, span_of(typed), &reason)) {
        settings->given |= UINT32_C(1) << id;
        return true;
    }
    add_name(why, given_as, id);
    if (is_list(id))
        text_add(why, ": "); // the reason quotes the entry
    else
        value_blame(why, "", typed);
    return text_refuse(why, reason.data);
}

static bool check_one_main_limit(const struct raw_settings *raw, enum given_as given_as,
                                 struct text *why)
{
    if (!is_set(typed_in(raw, given_as, SETTING_SCHEDULE)))
        return true;
    for (enum setting_id id = SETTING_RATE; id <= SETTING_DOWN; id++) {
        if (is_set(typed_in(raw, given_as, id))) {
            add_name(why, given_as, id);
            value_blame(why, "", typed_in(raw, given_as, id));
            add_name(why, given_as, SETTING_SCHEDULE);
            return text_refuse(why, " sets this limit too; keep only one of them");
        }
    }
    return true;
}

static bool is_main_limit(enum setting_id id)
{
    return id <= SETTING_DOWN || id == SETTING_SCHEDULE;
}

// A variable that a flag replaces is not read, so a bad one does no harm.
static void drop_replaced_variables(struct raw_settings *raw)
{
    bool replaces_main = raw->flag[SETTING_RATE] != NULL || raw->flag[SETTING_SCHEDULE] != NULL ||
                         (raw->flag[SETTING_UP] != NULL && raw->flag[SETTING_DOWN] != NULL);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (raw->flag[id] != NULL || (replaces_main && is_main_limit(id)))
            raw->variable[id] = NULL;
}

// --up or --down beats a SCHEDULE variable in its own direction, and leaves it the other.
static void fold_flag_into_schedule(struct settings *settings)
{
    struct schedule *schedule = &settings->policy.schedule;
    enum direction fixed = settings_given(settings, SETTING_UP) ? UP : DOWN;
    for (size_t i = 0; i < schedule->count; i++)
        schedule->entries[i].rate[fixed] = settings->rate[fixed];
    settings->rate[fixed] = RATE_UNLIMITED;
    settings->given &= ~(UINT32_C(1) << SETTING_UP | UINT32_C(1) << SETTING_DOWN);

    setting_respell_schedule(settings);
}

static void set_defaults(struct settings *settings)
{
    memset(settings, 0, offsetof(struct settings, policy));
    settings->retry = (struct retry_settings){
        .cost = 5, .timeout_cost = 10, .regeneration = 1, .window_ns = 5 * NS_PER_S};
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
    return settings_given(settings, SETTING_RATE) || settings_given(settings, SETTING_UP) ||
           settings_given(settings, SETTING_DOWN);
}

bool settings_parse(struct settings *settings, const struct raw_settings *raw, struct text *why)
{
    struct raw_settings in_force = *raw;
    drop_replaced_variables(&in_force);
    set_defaults(settings);
    if (!apply(settings, &in_force, AS_VARIABLE, SETTING_DISABLE, why))
        return false;
    if (settings->disable && !has_flags(raw))
        return true;

    // Later beats earlier: flags follow variables, and UP and DOWN follow RATE in the table.
    for (enum given_as given_as = AS_VARIABLE; given_as <= AS_FLAG; given_as++) {
        if (!check_one_main_limit(&in_force, given_as, why))
            return false;
        for (enum setting_id id = 0; id < SETTING_COUNT; id++)
            if (!apply(settings, &in_force, given_as, id, why))
                return false;
    }
    if (settings->policy.schedule.count == 0)
        return true;
    if (gives_fixed_rate(settings))
        fold_flag_into_schedule(settings);
    settings->zone_is_unknown = !zone_load(&settings->zone, raw->tz, raw->tzdir, time(NULL));
    return true;
}

bool settings_limit_bytes(const struct settings *settings)
{
    return rates_limit(settings->rate) || rates_limit(settings->per_conn) ||
           rates_limit(settings->per_host) || settings->quota > 0 ||
           settings->policy.rules.count > 0 || settings->policy.schedule.count > 0;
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
    case SETTING_STATS:
        return settings->stats;
    case SETTING_LOG_FILE:
        return settings->log_file;
    default:
        return raw->flag[id] != NULL ? raw->flag[id] : raw->variable[id];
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
    const char *string = settings_given(settings, id) ? exported_string(settings, raw, id) : NULL;
    if (string != NULL)
        text_add(value, string);
    return string != NULL;
}
