#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/launcher/network.h"
#include "core/settings/auto_settings.h"
#include "core/shared/side_pool.h"
#include "core/throttle/main_rate.h"

static void hint_at_units(const struct job *job, enum setting_id id)
{
    const struct raw_settings *raw = &job->options.raw;
    const char *typed = raw->flag[id] != NULL ? raw->flag[id] : raw->variable[id];
    if (job->settings.given[id] && rate_is_small_and_bare(span_of(typed)))
        say(LEVEL_WARN, "%s %s is in bytes per second; for KiB, as in trickle and rsync, add a k",
            setting_origin(id), quoted(typed));
}

// "50/month" was meant as gigabytes.
static void hint_at_cap_unit(const struct job *job)
{
    const struct raw_settings *raw = &job->options.raw;
    const char *flag = raw->flag[SETTING_QUOTA];
    const char *typed = flag != NULL ? flag : raw->variable[SETTING_QUOTA];
    if (job->settings.quota_period != RENEWS_NEVER &&
        rate_is_small_and_bare(span_head(span_of(typed), strcspn(typed, "/"))))
        say(LEVEL_WARN, "%s %s is in bytes; add a unit, as in 50GB/month",
            setting_origin(SETTING_QUOTA), quoted(typed));
}

static bool has_a_purpose(const struct job *job)
{
    const struct settings *settings = &job->settings;
    const struct options *options = &job->options;
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (setting_is(id, IS_POOLED) && id != SETTING_EXCEPT && id != SETTING_BURST &&
            settings->given[id])
            return true;
    return settings_limit_bytes(settings) || settings->retry.enabled || settings->stats != NULL ||
           options->progress || options->summary != NULL || options->explain ||
           pool_ref_find(environ, SETTING_POOL, 1) != NULL;
}

// It reaches its daemon over loopback, so the pool sees traffic and nothing else looks amiss.
static void warn_if_ollama_client(char *const *command)
{
    if (command[0] != NULL && command[1] != NULL && strcmp(basename(command[0]), "ollama") == 0 &&
        (strcmp(command[1], "pull") == 0 || strcmp(command[1], "push") == 0 ||
         strcmp(command[1], "run") == 0))
        say(LEVEL_WARN, "ollama's daemon moves the model, and is not limited here; run ollama "
                        "serve under bwthrottle, or use sudo bwthrottle --attach ollama");
}

void advise_on_settings(const struct job *job)
{
    static const enum setting_id rates[] = {SETTING_RATE,      SETTING_UP,       SETTING_DOWN,
                                            SETTING_PER_CONN,  SETTING_PER_HOST, SETTING_PER_CLIENT,
                                            SETTING_QUOTA_RATE};
    unsetenv(CHECKED_VARIABLE); // an outer launcher has not seen this one's flags
    settings_warn(&job->settings, environ);
    for (size_t i = 0; i < COUNT_OF(rates); i++)
        hint_at_units(job, rates[i]);
    hint_at_cap_unit(job);
    network_hint_at_preset(job);
    warn_if_ollama_client(job->options.command);
    if (!has_a_purpose(job))
        say(LEVEL_WARN, "no limit is given, so the command runs unlimited; try --rate 512k");
}

static bool differs(const struct settings *settings, enum setting_id id,
                    const struct pool_state *pool_state, const struct annex *annex,
                    const struct policy_text *lists)
{
    struct pool_ref pool = {0};
    pool_ref_update(&pool, pool_state, annex);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        pool.rate[direction] = pool_ref_rate(&pool, direction);
    switch (id) {
    case SETTING_RATE:
        return memcmp(settings->rate, pool.rate, sizeof pool.rate) != 0;
    case SETTING_UP:
        return settings->rate[UP] != pool.rate[UP];
    case SETTING_DOWN:
        return settings->rate[DOWN] != pool.rate[DOWN];
    case SETTING_BURST:
        return memcmp(&settings->burst, &pool.burst, sizeof pool.burst) != 0;
    case SETTING_AUTO_MIN:
    case SETTING_AUTO_MAX:
    case SETTING_AUTO_DELAY:
        return auto_setting_differs(id, settings->auto_bounds, pool.auto_bounds);
    case SETTING_RULES:
        return strcmp(settings->policy_text.rules, lists->rules) != 0;
    case SETTING_EXCEPT:
        return strcmp(settings->policy_text.except, lists->except) != 0;
    case SETTING_SCHEDULE:
        return strcmp(settings->policy_text.schedule, lists->schedule) != 0;
    case SETTING_QUOTA:
        return settings->quota_period == RENEWS_NEVER &&
               settings->quota != LOAD_RELAXED(&pool_state->quota.limit);
    case SETTING_QUOTA_RATE:
        return !annex_has(annex, FEATURE_CAP) &&
               memcmp(settings->quota_rate, pool.quota_rate, sizeof pool.quota_rate) != 0;
    default:
        return false;
    }
}

void advise_on_running_pool(const struct job *job, const struct shared_pool *pool,
                            const struct policy_text *lists)
{
    const struct settings *settings = &job->settings;
    const struct pool_state *pool_state = &pool->page->pool_state;
    struct side_parts own = side_pool_parts(pool, lists, settings);
    bool is_kept = shared_is_persistent(pool);
    char ignored[LOG_LINE_MAX / 2];
    struct text flags = text_in(ignored, sizeof ignored);
    bool can_be_set = true;
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        if (settings->given[id] && !side_pool_takes(own, id) &&
            differs(settings, id, pool_state, &pool->page->annex, lists)) {
            can_be_set &= setting_is(id, CHANGES_LIVE);
            text_add(&flags, flags.length > 0 ? ", --" : "--");
            text_add(&flags, setting_table[id].flag);
        }
    }
    if (flags.length == 0)
        return;
    char rates[DIRECTIONS][32];
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct text text = text_in(rates[direction], sizeof rates[direction]);
        text_add_rate(&text, main_rate_as_set(&pool->page->annex, direction,
                                              rate_source_pace(&pool_state->main[direction]).rate));
    }
    if (is_kept && can_be_set) {
        say(LEVEL_WARN,
            "pool \"%s\" is kept with the limits that bwthrottlectl gave it (up %s, down %s), "
            "ignoring %s; change them with bwthrottlectl set %s, or drop them with bwthrottlectl "
            "remove %s",
            settings->pool, rates[UP], rates[DOWN], ignored, settings->pool, settings->pool);
        return;
    }
    say(LEVEL_WARN, "pool \"%s\" %s its limits (up %s, down %s), ignoring %s; %s%s", settings->pool,
        is_kept ? "is kept with" : "is in use and keeps", rates[UP], rates[DOWN], ignored,
        can_be_set ? "change them with bwthrottlectl set "
                   : "to add limits, nest a second launcher inside bwthrottle --pool ",
        settings->pool);
}
