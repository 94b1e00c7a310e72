// The pool's limits travel in internal variables. So a limit that a descendant sets, or a launcher
// that it starts, adds to this one and inherits nothing from it.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/sys/clock.h"
#include "core/exec/daemon.h"
#include "core/exec/handover.h"
#include "core/step/step_environment.h"

static char buffer[2 * POLICY_TEXT_MAX];

// NULL or "" unsets it.
static void export(const char *name, const char *value)
{
    if (value == NULL || *value == '\0')
        unsetenv(name);
    else if (setenv(name, value, 1) != 0)
        fail("out of memory");
}

static void export_list(enum setting_id id, unsigned level, const char *value)
{
    char name[POOL_REF_NAME_SIZE];
    pool_ref_variable(id, level, name);
    export(name, value);
}

static void export_pool_ref(const struct membership *membership)
{
    char entry[POOL_REF_SIZE];
    membership_spell(membership, entry);
    char *equals = strchr(entry, '=');
    *equals = '\0';
    export(entry, equals + 1);
}

static void append_to(const char *name, struct span item)
{
    struct text list = text_in(buffer, sizeof buffer);
    preload_append(getenv(name), item, &list);
    export(name, buffer);
}

static void remove_shims(void)
{
    struct text list = text_in(buffer, sizeof buffer);
    preload_remove_shims(getenv("LD_PRELOAD"), &list);
    export("LD_PRELOAD", buffer);
}

// Two shims in one process would each charge every byte, so ours takes the place of any other.
static void export_library(const char *path)
{
    struct preload preload;
    preload_from_path(&preload, path);
    remove_shims();
    append_to("LD_PRELOAD", preload.entry);
    if (preload.directory.length > 0 &&
        !preload_lists_directory(getenv("LD_LIBRARY_PATH"), preload.directory))
        append_to("LD_LIBRARY_PATH", preload.directory);
    export(SHIM_PATH_VARIABLE, path);
}

static void export_setting(const struct job *job, enum setting_id id)
{
    struct text value = text_in(buffer, sizeof buffer);
    if (!setting_is(id, IS_POOLED))
        settings_export(&job->settings, &job->options.raw, id, &value);
    export(setting_table[id].variable, buffer);
}

static void export_rates(enum setting_id id, unsigned level, const uint64_t rate[DIRECTIONS])
{
    struct text value = text_in(buffer, sizeof buffer);
    if (rates_limit(rate))
        spell_rate_pair(rate, &value);
    export_list(id, level, buffer);
}

static void export_fingerprint(void)
{
    char value[FINGERPRINT_SIZE];
    settings_fingerprint(environ, value);
    export(CHECKED_VARIABLE, value);
}

// The coarse clock is never ahead of a file's time.
void export_job_start(void)
{
    char value[24];
    struct text text = text_in(value, sizeof value);
    text_add_number(&text, (uint64_t)(clock_read_ns(CLOCK_REALTIME_COARSE) / NS_PER_MS));
    export(JOB_START_VARIABLE, value);
}

static void export_pool(const struct membership *membership)
{
    export_pool_ref(membership);
    export_list(SETTING_RULES, membership->level, membership->lists.rules);
    export_list(SETTING_EXCEPT, membership->level, membership->lists.except);
    export_list(SETTING_SCHEDULE, membership->level, membership->lists.schedule);
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        export_rates(socket_limit_setting(limit), membership->level, membership->terms.rate[limit]);
}

void export_for_shim(const struct job *job, const struct door *door)
{
    char spelled[DOOR_TEXT_SIZE];
    door_spell(door, spelled);
    export(DOOR_VARIABLE, spelled);
    export(NO_RELAY_VARIABLE, NULL);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        export_setting(job, id);
    export_list(SETTING_POOL, 0, NULL);
    export_list(SETTING_POOL, OWN_POOL_LEVEL, NULL);
    for (unsigned i = job->memberships.launchers; i < job->memberships.count; i++)
        export_pool(&job->memberships.entries[i]);
    // An inherited pool may have a new job.
    if (job->membership->pool.page != NULL)
        export_pool(job->membership);
    else
        export_pool_ref(job->membership);
    export_library(job->library);
    export_fingerprint();
}

void export_for_step(enum program_kind kind)
{
    char library[PATH_MAX];
    struct step_environment next = {environ, kind, library_find_restart(library) ? library : NULL};
    size_t size = step_string_size(&next);
    char **entries = malloc(step_entry_count(&next) * sizeof *entries + size);
    if (entries == NULL)
        fail("out of memory");
    step_environment_build(&next, entries,
                           text_in((char *)(entries + step_entry_count(&next)), size));
    environ = entries;
}

void export_for_relay(struct job *job)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        if (step_inherits(id))
            export_setting(job, id);
    }
    export_for_step(job->program.kind);
    for (unsigned i = 0; i < job->memberships.count; i++) {
        job->memberships.entries[i].ref.flags |= POOL_REF_RELAYED;
        export_pool_ref(&job->memberships.entries[i]);
    }
}

void export_without_relay(const char *obstacle, bool without_shim)
{
    export(NO_RELAY_VARIABLE, obstacle);
    if (without_shim)
        remove_shims();
}

void export_exemption(void)
{
    export(setting_table[SETTING_DISABLE].variable, "1");
}
