#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/launcher/network.h"
#include "core/base/file_name.h"

static void hint_at_units(const struct job *job, enum setting_id id)
{
    const char *typed = raw_in_force(&job->options.raw, id);
    if (job->settings.given[id] && rate_is_small_and_bare(span_of(typed)))
        say(LEVEL_WARN, "%s %s is in bytes per second; for KiB, as in trickle and rsync, add a k",
            setting_origin(id), quoted(typed));
}

// "50/month" was meant as gigabytes.
static void hint_at_cap_unit(const struct job *job)
{
    const char *typed = raw_in_force(&job->options.raw, SETTING_QUOTA);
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
        if (setting_is(id, IS_POOLED) && id != SETTING_EXCEPT && id != SETTING_ONLY &&
            id != SETTING_BURST && settings->given[id])
            return true;
    return settings_limit_bytes(settings) || job->cap_count > 0 || settings->retry.enabled ||
           settings->stats != NULL || options->progress || options->summary != NULL ||
           options->explain || pool_ref_find(environ, SETTING_POOL, 1) != NULL;
}

// It reaches its daemon over loopback, so the pool sees traffic and nothing else looks amiss.
static void warn_if_ollama_client(char *const *command)
{
    if (command[0] != NULL && command[1] != NULL && strcmp(file_name(command[0]), "ollama") == 0 &&
        (strcmp(command[1], "pull") == 0 || strcmp(command[1], "push") == 0 ||
         strcmp(command[1], "run") == 0))
        say(LEVEL_WARN, "ollama's daemon moves the model, and is not limited here; run ollama "
                        "serve under bwthrottle, or use sudo bwthrottle --attach ollama");
}

// A modem may be unplugged, so this is said only where the name was just typed.
static void warn_of_unknown_device(const struct job *job)
{
    const char *device = job->settings.quota_scope.device;
    if (device[0] != '\0' && if_nametoindex(device) == 0)
        say(job->options.raw.flag[SETTING_QUOTA_DEVICE] != NULL ? LEVEL_WARN : LEVEL_INFO,
            "there is no interface %s now, and while there is none, traffic over the others is not "
            "counted; check the name with ip link",
            quoted(device));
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
    warn_of_unknown_device(job);
    network_hint_at_preset(job);
    warn_if_ollama_client(job->options.command);
    if (!has_a_purpose(job))
        say(LEVEL_WARN, "no limit is given, so the command runs unlimited; try --rate 512k");
}

// A fleet's share, `auto` and a timetable come and go.
void advise_on_running_pool(const struct job *job, const struct shared_pool *pool)
{
    const struct settings *settings = &job->settings;
    struct pool_limits limits = shared_limits(pool, &(struct policy_text){0}, false);
    char rates[DIRECTIONS][32];
    bool is_lower = false;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct text text = text_in(rates[direction], sizeof rates[direction]);
        uint64_t asked = settings->rate[direction];
        bool is_given = settings->given[SETTING_RATE] ||
                        settings->given[direction == UP ? SETTING_UP : SETTING_DOWN];
        text_add_rate(&text, limits.rate[direction]);
        is_lower |= is_given && asked != RATE_AUTO && limits.rate[direction] != RATE_AUTO &&
                    narrower_rate(asked, limits.rate[direction]) != asked;
    }
    if (LOAD_RELAXED(&pool->page->pool_state.main[UP].paused))
        say(LEVEL_WARN,
            "pool \"%s\" is paused, so this job's traffic waits for bwthrottlectl resume %s",
            settings->pool, settings->pool);
    else if (is_lower && !lease_is_held(&pool->page->pool_state.lease))
        say(LEVEL_WARN,
            "pool \"%s\" %s a lower limit than this job's (up %s, down %s), which holds as well; "
            "change it with bwthrottlectl set %s",
            settings->pool, shared_is_persistent(pool) ? "is kept with" : "is in use with",
            rates[UP], rates[DOWN], settings->pool);
}
