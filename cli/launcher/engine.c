// The launcher becomes the command, so signals, the terminal and the exit status need no passing
// on. It stays only to draw progress, for a summary, to tell of a host name that never matched, or
// where the relay must be the command's ancestor.
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/launcher/host_names.h"
#include "cli/launcher/launcher.h"
#include "cli/launcher/network.h"
#include "cli/launcher/scenario.h"
#include "cli/relay/main/relay.h"

static void inspect_command(struct job *job)
{
    static char found[PATH_MAX];
    job->program.kind = PROGRAM_MISSING;
    job->path = program_find(job->options.command[0], getenv("PATH"), found);
    if (job->path != NULL)
        program_inspect(&job->program, AT_FDCWD, job->path);
}

enum engine engine_choose(struct job *job)
{
    inspect_command(job);
    enum engine asked = job->settings.engine;
    if (asked == ENGINE_RELAY || job->settings.network.is_set ||
        (asked == ENGINE_AUTO && program_suits_relay(job->program.kind)))
        return ENGINE_RELAY;
    struct preload preload;
    library_find(job->library);
    if (preload_from_path(&preload, job->library))
        return ENGINE_PRELOAD;
    if (asked == ENGINE_PRELOAD)
        fail("LD_PRELOAD cannot name %s, because of a colon or a $ in the path; "
             "move it, or use --engine relay",
             quoted(job->library));
    return ENGINE_RELAY;
}

// An outer launcher's shim sees this exec, and announces it to its own pools. It does not know of a
// job that this launcher has started in one of them.
static void announce_command(const struct job *job, bool expected)
{
    for (unsigned i = 0; i < job->memberships.count; i++) {
        const struct shared_pool *pool = &job->memberships.entries[i].pool;
        if (!program_loads_shim(job->program.kind) || pool->page == NULL)
            continue;
        if (pool->carried != 0 && i >= job->memberships.launchers)
            shared_pass_carried(pool, expected);
        if (i >= job->memberships.launchers && pool->carried == 0)
            (expected ? shared_expect_arrival : shared_withdraw_arrival)(pool);
        else if (expected)
            shared_expect_in_job(pool);
    }
}

static int start_with_shim(void *context)
{
    struct job *job = context;
    announce_command(job, true);
    int status = command_execute(job->options.command);
    announce_command(job, false);
    return status;
}

static int start_with_relay(void *context)
{
    struct job *job = context;
    export_for_relay(job);
    scenario_begin();
    return command_execute(job->options.command);
}

static void draw_progress(void *context)
{
    struct job *job = context;
    memberships_follow_at_times(&job->memberships);
    progress_draw();
}

// Each step has its own STATS line and retry budget, and so its own relay.
bool engine_shares_relay(const struct settings *settings)
{
    return settings->stats == NULL && !settings->retry.enabled;
}

struct relay_job engine_relay_job(struct job *job, int (*execute)(void *context))
{
    return (struct relay_job){.settings = &job->settings,
                              .memberships = &job->memberships,
                              .words = job->options.command,
                              .context = job,
                              .execute = execute};
}

static bool has_last_words(const struct job *job)
{
    return job->options.summary != NULL || host_names_may_warn(job);
}

static struct relay_job own_relay_job(struct job *job, int (*execute)(void *context), bool progress)
{
    struct relay_job relay_job = engine_relay_job(job, execute);
    relay_job.launcher_stays = progress || has_last_words(job);
    relay_job.tick = progress ? draw_progress : NULL;
    relay_job.tick_ms = PROGRESS_TICK_MS;
    return relay_job;
}

// An outer launcher's shim would see the relay's own sockets. Each step then gets a launcher.
static bool stays_above_steps(const struct job *job)
{
    return job->settings.engine == ENGINE_AUTO && engine_shares_relay(&job->settings) &&
           relay_needs_launcher() && !library_is_loaded() && command_starts_others(job);
}

static int run_with_shim(struct job *job, bool progress)
{
    enum program_kind kind = job->program.kind;
    // In a Go program the shim says so itself, and an outer launcher's speaks for us.
    if (program_needs_warning(&job->program) &&
        (job->memberships.launchers == 0 || !library_is_loaded()))
        program_warn(&job->program, job->options.command[0]);
    struct relay_job above = own_relay_job(job, start_with_shim, progress);
    above.door = door_make();
    if (kind != PROGRAM_OTHER_LIBC)
        export_for_shim(job, &above.door);
    int status = stays_above_steps(job) ? relay_run_above(&above) : RELAY_NOT_STARTED;
    if (status != RELAY_NOT_STARTED)
        return status;
    if (!progress && !has_last_words(job))
        return start_with_shim(job) << CHAR_BIT;
    return command_supervise(job->memberships.program, start_with_shim,
                             progress ? draw_progress : NULL, job);
}

static int run_with_relay(struct job *job, bool progress)
{
    struct relay_job relay_job = own_relay_job(job, start_with_relay, progress);
    network_advise(job);
    int status = relay_run(&relay_job);
    if (status != RELAY_NOT_STARTED)
        return status;
    complain(CANNOT_START "%s", relay_obstacle());
    return EXIT_BAD_SETTING << CHAR_BIT;
}

int engine_run(struct job *job, enum engine engine)
{
    bool progress = progress_start(job);
    summary_start(job);
    int status =
        engine == ENGINE_RELAY ? run_with_relay(job, progress) : run_with_shim(job, progress);
    progress_finish();
    host_names_warn_unmatched(job);
    summary_finish(job, status);
    memberships_leave(&job->memberships);
    summary_follow(job, status);
    return status;
}
