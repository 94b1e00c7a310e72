#include "core/settings.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

enum source {
    FROM_VARIABLE,
    FROM_FLAG,
};

static const char *typed_in(const struct raw_settings *raw, enum source source, enum setting_id id)
{
    return source == FROM_FLAG ? raw->flag[id] : raw->variable[id];
}

static bool is_set(const char *typed)
{
    return typed != NULL && span_clean(span_of(typed)).length > 0;
}

static void add_name(struct text *why, enum source source, enum setting_id id)
{
    text_add(why, source == FROM_FLAG ? "--" : "");
    text_add(why, source == FROM_FLAG ? setting_table[id].flag : setting_table[id].variable);
}

// The room for one more string; keep_string then makes it stay.
static struct text new_string(struct settings *settings, size_t size)
{
    return text_in(settings->strings + settings->strings_used, size);
}

static const char *keep_string(struct settings *settings, const struct text *text)
{
    settings->strings_used += text->length + 1;
    return text->data;
}

// A relative path is resolved now, because the program may change its directory.
static bool parse_path(struct settings *settings, struct span typed, const char **path,
                       struct text *why)
{
    typed = span_clean(typed);
    if (span_is(typed, "off") || span_is(typed, "-")) {
        *path = span_is(typed, "-") && path == &settings->stats ? "-" : NULL;
        return true;
    }
    struct text text = new_string(settings, SETTINGS_PATH_SIZE);
    if (typed.data[0] != '/' && getcwd(text.data, text.size) != NULL) {
        text.length = strlen(text.data);
        text_add(&text, text.length > 1 ? "/" : "");
    }
    text_add_bytes(&text, typed.data, typed.length);
    if (text.truncated)
        return text_refuse(why, "the path is too long; try /tmp/bwthrottle.log");
    *path = keep_string(settings, &text);
    return true;
}

static bool keep_policy_text(struct settings *settings, struct span typed, const char **kept,
                             struct text *why)
{
    if (typed.length > POLICY_TEXT_MAX) {
        text_add(why, "too long; the most is ");
        text_add_size(why, POLICY_TEXT_MAX);
        return false;
    }
    struct text text = new_string(settings, POLICY_TEXT_MAX + 1);
    text_add_bytes(&text, typed.data, typed.length);
    *kept = keep_string(settings, &text);
    return true;
}

static bool parse_schedule(struct settings *settings, struct span typed, struct text *why)
{
    return keep_policy_text(settings, typed, &settings->policy_text.schedule, why) &&
           schedule_parse(typed, &settings->policy.schedule, why) &&
           (settings->policy.schedule.count > 0 ||
            text_refuse(why, "there is no entry; try \"08:00,512k 23:00,off\""));
}

static bool parse_mode(struct span typed, const char *usual, const char *other, bool *is_other,
                       struct text *why)
{
    *is_other = span_is(span_clean(typed), other);
    if (*is_other || span_is(span_clean(typed), usual))
        return true;
    text_add(why, "write ");
    text_add(why, usual);
    text_add(why, " or ");
    return text_refuse(why, other);
}

// The position of `typed` among the space-separated `words`, or -1.
static int find_word(struct span typed, const char *words)
{
    struct span rest = span_of(words);
    for (int index = 0; rest.length > 0; index++) {
        struct span word;
        char buffer[16];
        struct text text = text_in(buffer, sizeof buffer);
        span_split(rest, " ", &word, &rest);
        text_add_bytes(&text, word.data, word.length);
        if (span_is(span_clean(typed), buffer))
            return index;
    }
    return -1;
}

static bool parse_switch(struct span typed, bool *is_on, struct text *why)
{
    int index = find_word(typed, "0 1 no yes false true off on");
    *is_on = index % 2 == 1;
    return index >= 0 || text_refuse(why, "write 1 or 0");
}

static bool parse_log_level(struct span typed, enum log_level *level, struct text *why)
{
    int index = span_is(span_clean(typed), "warning")
                    ? LEVEL_WARN
                    : find_word(typed, "off error warn info debug");
    if (index < 0)
        return text_refuse(why, "write off, error, warn, info or debug");
    *level = (enum log_level)index;
    return true;
}

static bool parse_quota_rate(struct span typed, uint64_t rate[DIRECTIONS], struct text *why)
{
    if (!parse_rate_pair(typed, ZERO_REFUSED, rate, why))
        return false;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        if (rate[direction] == RATE_UNLIMITED)
            rate[direction] = RATE_MAX;
    return true;
}

static bool parse_retry_value(struct retry_settings *retry, enum setting_id id, struct span typed,
                              struct text *why)
{
    switch (id) {
    case SETTING_RETRY_CAPACITY:
        retry->enabled = !value_is_off(typed);
        return !retry->enabled || parse_count(typed, RETRY_TOKENS_MAX, &retry->capacity, why);
    case SETTING_RETRY_COST:
        return parse_count(typed, RETRY_TOKENS_MAX, &retry->cost, why);
    case SETTING_RETRY_TIMEOUT_COST:
        return parse_count(typed, RETRY_TOKENS_MAX, &retry->timeout_cost, why);
    case SETTING_RETRY_SUCCESS_REWARD:
        return parse_billionths(typed, RETRY_TOKENS_MAX, &retry->success_reward_billionths, why);
    case SETTING_RETRY_REGENERATION:
        return parse_count(typed, RETRY_TOKENS_MAX, &retry->regeneration, why);
    case SETTING_RETRY_REFILL:
        return parse_billionths(typed, RETRY_TOKENS_MAX, &retry->refill_billionths, why);
    default:
        return parse_duration(typed, &retry->window_ns, why);
    }
}

static bool parse_value(struct settings *settings, enum setting_id id, struct span typed,
                        struct text *why)
{
    switch (id) {
    case SETTING_RATE:
        return parse_rate_pair(typed, RATE_PLAIN, settings->rate, why);
    case SETTING_UP:
        return parse_rate(typed, RATE_PLAIN, &settings->rate[UP], why);
    case SETTING_DOWN:
        return parse_rate(typed, RATE_PLAIN, &settings->rate[DOWN], why);
    case SETTING_BURST:
        return parse_burst(typed, &settings->burst, why);
    case SETTING_POOL:
        return parse_pool_name(typed, settings->pool, why);
    case SETTING_RULES:
        return keep_policy_text(settings, typed, &settings->policy_text.rules, why) &&
               rules_parse(typed, &settings->policy.rules, why);
    case SETTING_EXCEPT:
        return keep_policy_text(settings, typed, &settings->policy_text.except, why) &&
               exceptions_parse(typed, &settings->policy.except, why);
    case SETTING_PER_CONN:
        return parse_rate_pair(typed, RATE_PLAIN, settings->per_conn, why);
    case SETTING_PER_HOST:
        return parse_rate_pair(typed, RATE_PLAIN, settings->per_host, why);
    case SETTING_SCHEDULE:
        return parse_schedule(settings, typed, why);
    case SETTING_QUOTA:
        return parse_quota(typed, &settings->quota, why);
    case SETTING_QUOTA_RATE:
        return parse_quota_rate(typed, settings->quota_rate, why);
    case SETTING_RCVBUF:
        return parse_mode(typed, "auto", "keep", &settings->keep_rcvbuf, why);
    case SETTING_IO_URING:
        return parse_mode(typed, "refuse", "allow", &settings->allow_io_uring, why);
    case SETTING_DISABLE:
        return parse_switch(typed, &settings->disable, why);
    case SETTING_STATS:
        return parse_path(settings, typed, &settings->stats, why);
    case SETTING_LOG:
        return parse_log_level(typed, &settings->log, why);
    case SETTING_LOG_FILE:
        return parse_path(settings, typed, &settings->log_file, why);
    default:
        return parse_retry_value(&settings->retry, id, typed, why);
    }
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

static bool apply(struct settings *settings, const struct raw_settings *raw, enum source source,
                  enum setting_id id, struct text *why)
{
    const char *typed = typed_in(raw, source, id);
    if (typed == NULL || (!is_set(typed) && (source == FROM_VARIABLE || may_be_empty(id))))
        return true;
    char buffer[LOG_LINE_MAX];
    struct text reason = text_in(buffer, sizeof buffer);
    if (parse_value(settings, id, span_of(typed), &reason)) {
        settings->given |= UINT32_C(1) << id;
        return true;
    }
    add_name(why, source, id);
    if (is_list(id))
        text_add(why, ": "); // the reason quotes the entry
    else
        value_blame(why, "", typed);
    return text_refuse(why, reason.data);
}

static bool check_one_main_limit(const struct raw_settings *raw, enum source source,
                                 struct text *why)
{
    if (!is_set(typed_in(raw, source, SETTING_SCHEDULE)))
        return true;
    for (enum setting_id id = SETTING_RATE; id <= SETTING_DOWN; id++) {
        if (is_set(typed_in(raw, source, id))) {
            add_name(why, source, id);
            value_blame(why, "", typed_in(raw, source, id));
            add_name(why, source, SETTING_SCHEDULE);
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

    struct text text = new_string(settings, POLICY_TEXT_MAX + 1);
    schedule_describe(schedule, &text);
    settings->policy_text.schedule = keep_string(settings, &text);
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
    if (!apply(settings, &in_force, FROM_VARIABLE, SETTING_DISABLE, why))
        return false;
    if (settings->disable && !has_flags(raw))
        return true;

    // Later beats earlier: flags follow variables, and UP and DOWN follow RATE in the table.
    for (enum source source = FROM_VARIABLE; source <= FROM_FLAG; source++) {
        if (!check_one_main_limit(&in_force, source, why))
            return false;
        for (enum setting_id id = 0; id < SETTING_COUNT; id++)
            if (!apply(settings, &in_force, source, id, why))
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
