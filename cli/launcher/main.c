#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/attach.h"
#include "cli/launcher/launcher.h"
#include "cli/launcher/scenario.h"
#include "cli/relay/setid/setid.h"
#include "core/base/file_name.h"
#include "core/exec/handover.h"
#include "core/membership/cap_saver.h"

static int start_exempt(void *context)
{
    return command_execute(((const struct job *)context)->options.command);
}

static _Noreturn void run_exempt(struct job *job)
{
    if (job->options.raw.flag[SETTING_DISABLE] == NULL && settings_limit_bytes(&job->settings))
        say(LEVEL_WARN, "BWTHROTTLE_DISABLE is set, so the command runs unlimited");
    export_exemption();
    if (job->options.summary == NULL)
        exit(start_exempt(job));
    summary_open(&job->options);
    summary_start(job);
    int status = command_supervise(file_name(job->options.command[0]), start_exempt, NULL, job);
    summary_finish(job, status);
    command_end_like(status);
}

static _Noreturn void restart_without_shim(const struct job *job, char **argv)
{
    if (job->options.config_is_spent)
        fail("inside another launcher the relay reads --config twice, so it cannot be a pipe");
    library_shed(argv);
}

int main(int argc, char **argv)
{
    static struct job job;
    if (proxy_is_self())
        command_end_like(proxy_run(argv));
    bool restarted = library_was_shed();
    if (argc > 1 && strcmp(argv[1], HANDOVER_FLAG) == 0)
        command_end_like(takeover_run(&job, argv, restarted));
    if (argc > 1 && strcmp(argv[1], START_RELAY_FLAG) == 0)
        return takeover_start_relay(&job, argv);
    bool is_trickle = argc > 0 && strcmp(file_name(argv[0]), "trickle") == 0;
    options_parse(&job.options, is_trickle ? trickle_translate(argc, argv) : argv);
    if (job.options.attach != NULL)
        attach_run(&job, argv);
    job_read_settings(&job);
    if (job.options.explain)
        explain_job(&job);
    if (job.options.command[0] == NULL)
        fail("no command is given; try bwthrottle --rate 512k COMMAND, or --help");
    if (job.settings.disable)
        run_exempt(&job);

    privilege_refuse_sudo(&job);
    enum engine engine = engine_choose(&job);
    if (engine == ENGINE_RELAY && !restarted && library_is_loaded())
        restart_without_shim(&job, argv);
    advise_on_settings(&job);
    summary_open(&job.options);
    export_job_start();
    job_join_pools(&job, argv);
    // A shim in this process has pools of its own mapped, so there it is left to the command's.
    if (!library_is_loaded())
        cap_savers_start(&job.memberships, argv);
    say(LEVEL_INFO, "running %s in pool \"%s\" with the %s engine", quoted(job.options.command[0]),
        job.membership->ref.name, engine == ENGINE_RELAY ? "relay" : "preload");
    scenario_prepare(&job);
    command_end_like(engine_run(&job, engine));
}
