#include "cli/launcher/network.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/relay/job/path.h"
#include "core/os/whole_file.h"

void network_list_if_asked(const struct options *options)
{
    if (!span_is(span_clean(span_of(options->raw.flag[SETTING_NETWORK])), "list"))
        return;
    printf("%-8s %12s %12s %11s  %s\n", "NAME", "DOWN", "UP", "ROUND TRIP", "SOURCE");
    for (const struct preset *preset = presets; preset < presets + PRESET_COUNT; preset++)
        printf("%-8s %5u kbit/s %5u kbit/s %8u ms  %s\n", preset->name, preset->kbit_per_s[DOWN],
               preset->kbit_per_s[UP], preset->latency_ms, preset->source);
    finish_output();
}

bool network_is_preset_given(const struct raw_settings *raw)
{
    return network_names_preset(span_of(raw_in_force(raw, SETTING_NETWORK)));
}

void network_hint_at_preset(const struct job *job)
{
    const struct raw_settings *raw = &job->options.raw;
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const char *typed = raw_in_force(raw, id);
        bool has_rates = setting_is(id, IS_FIXED_RATE) || id == SETTING_RULES ||
                         id == SETTING_SCHEDULE || id == SETTING_QUOTA_RATE ||
                         (setting_is(id, IS_JOB_TERM) && setting_is(id, BRINGS_A_LIMIT));
        if (has_rates && job->settings.given[id] && network_is_among_rates(span_of(typed))) {
            say(LEVEL_WARN, NETWORK_HINT);
            return;
        }
    }
}

static void load_trace(const char *path, enum direction direction)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct trace *trace = &paths_traces[direction];
    struct span file;
    char *data = whole_file_read(path, TRACE_FILE_MAX_BYTES, &file.length, &why);
    file.data = data;
    if (data != NULL)
        trace->times_ms = zeroed_once(NULL, trace_room_for(file) * sizeof *trace->times_ms);
    if (data == NULL || !trace_parse(trace, file, &why))
        fail("%s %s: %s", setting_origin(direction == UP ? SETTING_TRACE_UP : SETTING_TRACE_DOWN),
             plain(path), buffer);
    free(data);
}

void network_prepare(struct job *job)
{
    if (job->settings.disable)
        return;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        if (job->settings.trace[direction] != NULL)
            load_trace(job->settings.trace[direction], direction);
    if (job->options.scenario != NULL &&
        (job->settings.engine == ENGINE_PRELOAD || job->options.attach != NULL))
        fail("--scenario needs the relay, which %s rules out",
             job->options.attach != NULL ? "--attach" : setting_origin(SETTING_ENGINE));
    job->settings.network.is_set |= job->options.scenario != NULL;
}

bool network_needs_relay(const struct job *job)
{
    return job->settings.network.is_set || memberships_have_network(&job->memberships);
}

static void advise_on_pool(const struct job *job, const struct membership *membership)
{
    char buffer[LOG_LINE_MAX / 2];
    struct text text = text_in(buffer, sizeof buffer);
    const struct membership *own = job->memberships.own;
    const char *name = membership->ref.name;
    if (membership->pool_state == NULL)
        return;
    struct network running = network_state_read(&membership->pool_state->network);
    network_describe(&running, &text);
    if (running.is_set && own != NULL && own->pool_state != NULL &&
        pool_has_network(own->pool_state))
        say(LEVEL_WARN,
            "pool \"%s\" has a slow network too (%s), which adds to this command's; change it with "
            "bwthrottlectl set %s",
            name, buffer, name);
    if (running.conditions.is_offline && (job->options.scenario == NULL || own != NULL))
        say(LEVEL_WARN, "pool \"%s\" is offline until bwthrottlectl online %s", name, name);
}

void network_advise(const struct job *job)
{
    for (unsigned i = 0; i < job->memberships.count; i++) {
        if (strcmp(job->memberships.entries[i].ref.name, job->settings.pool) == 0)
            advise_on_pool(job, &job->memberships.entries[i]);
    }
}
