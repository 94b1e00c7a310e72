#include "core/settings/setting_value.h"

#include <string.h>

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
static bool parse_path(struct settings *settings, struct span typed, const char *directory,
                       const char **path, struct text *why)
{
    typed = span_clean(typed);
    if (span_is(typed, "off") || span_is(typed, "-") ||
        (span_is(typed, "/dev/stderr") && path == &settings->log_file)) {
        *path = span_is(typed, "-") && path == &settings->stats ? "-" : NULL;
        return true;
    }
    struct text text = new_string(settings, SETTINGS_PATH_SIZE);
    if (typed.data[0] != '/' && directory != NULL) {
        text_add(&text, directory);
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

// After EXCEPT, whose text it joins.
static bool parse_only(struct settings *settings, struct span typed, struct text *why)
{
    struct exceptions *except = &settings->policy.except;
    struct text text = new_string(settings, POLICY_TEXT_MAX + 1);
    if (!exceptions_parse(typed, except, why))
        return false;
    text_add(&text, settings->policy_text.except);
    for (size_t i = 0; i < except->count; i++) {
        text_add(&text, text.length > 0 ? "\n" ONLY_PREFIX : ONLY_PREFIX);
        match_describe(&except->entries[i], &text);
    }
    settings->policy_text.except = keep_string(settings, &text);
    return (!text.truncated && exceptions_parse(span_of(text.data), except, TEXT_UNHEARD)) ||
           text_refuse(why,
                       "together with the exceptions it is too long; the most is 1024 entries");
}

static bool parse_trace(struct settings *settings, enum direction direction, struct span typed,
                        const char *directory, struct text *why)
{
    if (!parse_path(settings, typed, directory, &settings->trace[direction], why))
        return false;
    settings->network.is_set |= settings->trace[direction] != NULL;
    return true;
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

bool parse_switch(struct span typed, bool *is_on, struct text *why)
{
    int index = find_word(typed, "0 1 no yes false true off on");
    *is_on = index % 2 == 1;
    return index >= 0 || text_refuse(why, "write 1 or 0");
}

bool parse_engine(struct span typed, enum engine *engine, struct text *why)
{
    int index = find_word(typed, "auto preload relay");
    if (index < 0)
        return text_refuse(why, "write auto, preload or relay");
    *engine = (enum engine)index;
    return true;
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

bool parse_weight(struct span typed, uint64_t *weight, struct text *why)
{
    return (parse_count(typed, WEIGHT_MAX, weight, TEXT_UNHEARD) && *weight > 0) ||
           text_refuse(why, "write a whole number from 1 to 1000");
}

static bool parse_priority(struct span typed, uint64_t *priority, struct text *why)
{
    int index = find_word(typed, "low normal high");
    if (index < 0)
        return text_refuse(why, "write high, normal or low");
    *priority = (uint64_t)index;
    return true;
}

static bool parse_quota_direction(struct span typed, struct quota_scope *scope, struct text *why)
{
    int index = find_word(typed, "both down up any download upload");
    if (index < 0)
        return text_refuse(why, "write up, down or both");
    scope->skipped = (uint64_t)index % 3;
    return true;
}

// The kernel's own rules for a name.
static bool parse_quota_device(struct span typed, struct quota_scope *scope, struct text *why)
{
    typed = span_clean(typed);
    memset(scope->device, 0, sizeof scope->device);
    if (span_is(typed, "any") || span_is(typed, "off"))
        return true;
    bool is_name = typed.length > 0 && typed.length < sizeof scope->device;
    for (size_t i = 0; i < typed.length; i++)
        is_name &= typed.data[i] > ' ' && typed.data[i] <= '~' && !strchr("/:,", typed.data[i]);
    if (!is_name)
        return text_refuse(why, "write the name of one network interface, such as wwan0, or any");
    memcpy(scope->device, typed.data, typed.length);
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

static bool parse_auto_min(struct span typed, uint64_t *rate, struct text *why)
{
    return parse_rate(typed, RATE_PLAIN, rate, why) &&
           (*rate != RATE_UNLIMITED ||
            text_refuse(why, "auto needs some traffic to measure the link by; try 16k"));
}

static bool parse_auto_delay(struct span typed, uint64_t *delay_ns, struct text *why)
{
    return parse_duration(typed, delay_ns, why) &&
           ((*delay_ns >= AUTO_DELAY_LEAST_NS && *delay_ns <= AUTO_DELAY_MOST_NS) ||
            text_refuse(why, "it must be from 1ms to 1s; try 15ms"));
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

static bool parse_network_value(struct settings *settings, enum setting_id id, struct span typed,
                                const char *directory, struct text *why)
{
    switch (id) {
    case SETTING_NETWORK:
        return network_parse_preset(&settings->network, settings->rate, typed, why);
    case SETTING_LATENCY:
        return network_parse_latency(&settings->network, typed, why);
    case SETTING_JITTER:
        return network_parse_jitter(&settings->network, typed, why);
    case SETTING_LOSS:
        return network_parse_loss(&settings->network, typed, why);
    case SETTING_FAULT:
        return network_parse_fault(&settings->network, typed, why);
    case SETTING_FAULT_SHARE:
        return network_parse_fault_share(&settings->network, typed, why);
    case SETTING_TRACE_UP:
    case SETTING_TRACE_DOWN:
        return parse_trace(settings, id == SETTING_TRACE_UP ? UP : DOWN, typed, directory, why);
    default:
        return network_parse_seed(&settings->network, typed, why);
    }
}

bool setting_parse_value(struct settings *settings, enum setting_id id, struct span typed,
                         const char *directory, struct text *why)
{
    switch (id) {
    case SETTING_RATE:
        return parse_rate_pair(typed, AUTO_ALLOWED, settings->rate, why);
    case SETTING_UP:
        return parse_rate(typed, AUTO_ALLOWED, &settings->rate[UP], why);
    case SETTING_DOWN:
        return parse_rate(typed, AUTO_ALLOWED, &settings->rate[DOWN], why);
    case SETTING_BURST:
        return parse_burst(typed, &settings->burst, why);
    case SETTING_AUTO_MIN:
        return parse_auto_min(typed, &settings->auto_bounds.least, why);
    case SETTING_AUTO_MAX:
        return parse_rate(typed, RATE_PLAIN, &settings->auto_bounds.most, why);
    case SETTING_AUTO_DELAY:
        return parse_auto_delay(typed, &settings->auto_bounds.delay_ns, why);
    case SETTING_POOL:
        return parse_pool_name(typed, settings->pool, why);
    case SETTING_RULES:
        return keep_policy_text(settings, typed, &settings->policy_text.rules, why) &&
               rules_parse(typed, &settings->policy.rules, why);
    case SETTING_EXCEPT:
        return keep_policy_text(settings, typed, &settings->policy_text.except, why) &&
               exceptions_parse(typed, &settings->policy.except, why);
    case SETTING_ONLY:
        return parse_only(settings, typed, why);
    case SETTING_PER_CONN:
        return parse_rate_pair(typed, RATE_PLAIN, settings->terms.rate[PER_CONN], why);
    case SETTING_PER_HOST:
        return parse_rate_pair(typed, RATE_PLAIN, settings->terms.rate[PER_HOST], why);
    case SETTING_PER_CLIENT:
        return parse_rate_pair(typed, RATE_PLAIN, settings->terms.rate[PER_CLIENT], why);
    case SETTING_WEIGHT:
        return parse_weight(typed, &settings->terms.weight, why);
    case SETTING_PRIORITY:
        return parse_priority(typed, &settings->terms.priority, why);
    case SETTING_SCHEDULE:
        return parse_schedule(settings, typed, why);
    case SETTING_QUOTA:
        return parse_renewing_quota(typed, &settings->quota, &settings->quota_period, why);
    case SETTING_QUOTA_RESET:
        return parse_renewal(typed, &settings->quota_reset, why);
    case SETTING_QUOTA_RATE:
        return parse_quota_rate(typed, settings->quota_rate, why);
    case SETTING_QUOTA_DIRECTION:
        return parse_quota_direction(typed, &settings->quota_scope, why);
    case SETTING_QUOTA_DEVICE:
        return parse_quota_device(typed, &settings->quota_scope, why);
    case SETTING_NETWORK_SEED:
    case SETTING_FAULT_SHARE:
        return parse_network_value(settings, id, typed, directory, why);
    case SETTING_ENGINE:
        return parse_engine(typed, &settings->engine, why);
    case SETTING_RCVBUF:
        return parse_mode(typed, "auto", "keep", &settings->keep_rcvbuf, why);
    case SETTING_IO_URING:
        return parse_mode(typed, "refuse", "allow", &settings->allow_io_uring, why);
    case SETTING_DISABLE:
        return parse_switch(typed, &settings->disable, why);
    case SETTING_STATS:
        return parse_path(settings, typed, directory, &settings->stats, why);
    case SETTING_STATE_DIR:
        return parse_path(settings, typed, directory, &settings->state_dir, why);
    case SETTING_PROFILE: // the launcher looks it up
        return true;
    case SETTING_LOG:
        return parse_log_level(typed, &settings->log, why);
    case SETTING_LOG_FILE:
        return parse_path(settings, typed, directory, &settings->log_file, why);
    default:
        return setting_is(id, SLOWS_NETWORK)
                   ? parse_network_value(settings, id, typed, directory, why)
                   : parse_retry_value(&settings->retry, id, typed, why);
    }
}

void setting_respell_schedule(struct settings *settings)
{
    struct text text = new_string(settings, POLICY_TEXT_MAX + 1);
    schedule_describe(&settings->policy.schedule, &text);
    settings->policy_text.schedule = keep_string(settings, &text);
}
