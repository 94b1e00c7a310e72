// The shim has handed over a program that it cannot reach. The launcher adds no pool of its own,
// and the program runs whatever becomes of the relay, unless it would pass a quota or escape a slow
// network.
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/launcher/network.h"
#include "cli/sys/clock.h"
#include "core/base/file_name.h"
#include "core/exec/handover.h"
#include "core/os/settings_load.h"
#include "core/step/entry.h"

static bool warns;

static void read_request(struct job *job, char **argv)
{
    char **word = argv + HANDOVER_AT_FLAG;
    while (*word != NULL && (word < argv + HANDOVER_AT_VARIABLES || strcmp(*word, "--") != 0)) {
        if (word >= argv + HANDOVER_AT_VARIABLES && putenv(*word) != 0)
            fail("out of memory");
        word++;
    }
    if (*word == NULL)
        fail(HANDOVER_FLAG " is for " SHIM_NAME " alone");
    job->options.command = word + 1;
    job->path = argv[HANDOVER_AT_PATH];
    job->memberships.program = file_name(word[1] != NULL ? word[1] : job->path);
    warns = strcmp(argv[HANDOVER_AT_WARN], "warn") == 0;
    if (*argv[HANDOVER_AT_DESCRIPTOR] != '\0')
        fcntl((int)strtol(argv[HANDOVER_AT_DESCRIPTOR], NULL, 10), F_SETFD, FD_CLOEXEC);
}

// As the shim would have.
static void join_pools(struct job *job)
{
    char message[LOG_LINE_MAX];
    struct text why = text_in(message, sizeof message);
    struct memberships *memberships = &job->memberships;
    settings_gather(&job->options.raw, environ);
    if (!settings_load(&job->settings, &job->options.raw, &why))
        fail("%s", message);
    messages_setup(&job->settings);
    memberships->now_ns = clock_now_ns;
    if (!memberships_inherit(memberships, environ, &why) ||
        !memberships_join(memberships, (struct job_request){.settings = &job->settings}, environ,
                          &why))
        fail("%s", message);
    shared_catch_truncation(sigaction);
}

static int execute(const struct job *job)
{
    execv(job->path, job->options.command);
    return command_failure(job->path);
}

static int start_with_relay(void *context)
{
    struct job *job = context;
    export_for_relay(job);
    return execute(job);
}

// A program that loads the shim gives the warning itself.
static _Noreturn void start_without_relay(struct job *job, const char *obstacle)
{
    enum program_kind kind = job->program.kind;
    export_without_relay(obstacle, kind == PROGRAM_OTHER_LIBC);
    if (warns && program_needs_warning(&job->program))
        program_warn(&job->program, job->path);
    for (unsigned i = 0; i < job->memberships.count && program_loads_shim(kind); i++) {
        const struct shared_pool *pool = &job->memberships.entries[i].pool;
        if (pool->page != NULL)
            shared_expect_arrival(pool);
        shared_pass_carried(pool, true);
    }
    exit(execute(job));
}

static struct relay_job relay_job_of(struct job *job)
{
    struct relay_job relay_job = engine_relay_job(job, start_with_relay);
    if (!engine_shares_relay(&job->settings) || !door_find(&relay_job.door, environ))
        relay_job.door = (struct door){0};
    return relay_job;
}

static bool has_quota(const struct job *job)
{
    for (unsigned i = 0; i < job->memberships.count; i++) {
        const struct pool_state *pool_state = job->memberships.entries[i].pool_state;
        if (pool_state != NULL && quota_is_set(&pool_state->quota))
            return true;
    }
    return job->settings.quota != 0;
}

int takeover_run(struct job *job, char **argv, bool restarted)
{
    if (!restarted && library_is_loaded())
        library_shed(argv);
    read_request(job, argv);
    program_inspect(&job->program, AT_FDCWD, job->path);
    if (entry_try(job->path, job->options.command, environ)) {
        export_for_step(job->program.kind);
        return execute(job) << CHAR_BIT;
    }
    bool suits_relay = !program_is_snap(job->path);
    join_pools(job);
    network_prepare(job);
    network_advise(job);
    struct relay_job relay_job = relay_job_of(job);
    relay_job.words = argv + HANDOVER_AT_PATH;
    const char *need = network_needs_relay(job) ? "a slow network"
                       : has_quota(job)         ? "a quota"
                                                : NULL;
    say(LEVEL_INFO, "running %s with the relay engine", quoted(job->path));
    int status = suits_relay ? relay_run(&relay_job) : RELAY_NOT_STARTED;
    const char *obstacle = suits_relay ? relay_obstacle() : "snap needs a cgroup of its own";
    if (status == RELAY_NOT_STARTED && need == NULL)
        start_without_relay(job, obstacle);
    memberships_leave(&job->memberships);
    if (status == RELAY_NOT_STARTED)
        fail("%s was not run, because %s needs the relay, which cannot start: %s",
             quoted(job->path), need, obstacle);
    return status;
}

int takeover_start_relay(struct job *job, char **argv)
{
    job->options.command = argv + 1;
    job->memberships.program = LAUNCHER_NAME;
    join_pools(job);
    struct relay_job relay_job = relay_job_of(job);
    relay_start_ahead(&relay_job);
    memberships_leave(&job->memberships);
    return 0;
}
