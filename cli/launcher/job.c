#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/launcher/network.h"
#include "cli/sys/clock.h"
#include "core/base/file_name.h"
#include "core/os/settings_load.h"

static void read_settings(struct job *job)
{
    char message[LOG_LINE_MAX];
    struct text why = text_in(message, sizeof message);
    const struct raw_settings *raw = &job->options.raw;
    profiles_keep_caps(job);
    if (!settings_load(&job->settings, raw, &why))
        profiles_refuse(message);
    messages_setup(&job->settings);
    profiles_check_cap(job);
}

void job_read_settings(struct job *job)
{
    profiles_apply(&job->options);
    network_list_if_asked(&job->options);
    read_settings(job);
    network_prepare(job);
}

static void join_own_pools(struct job *job)
{
    char message[LOG_LINE_MAX];
    struct text why = text_in(message, sizeof message);
    struct job_request request = {&job->settings, true, job->caps, job->cap_count};
    if (!memberships_join(&job->memberships, request, environ, &why))
        fail("%s", message);
    job->membership = job->memberships.joined;
}

void job_join_pools(struct job *job, char **argv)
{
    char message[LOG_LINE_MAX];
    struct text why = text_in(message, sizeof message);
    struct memberships *memberships = &job->memberships;
    memberships->program = file_name(job->options.command[0]);
    memberships->now_ns = clock_now_ns;
    if (!memberships_inherit(memberships, environ, &why))
        fail("%s", message);
    if (job->options.user != NULL)
        privilege_join_as_user(job, join_own_pools, argv);
    else
        join_own_pools(job);
    shared_catch_truncation(sigaction);
    if (memberships->count >= POOL_REF_LEVELS) {
        memberships_leave(memberships);
        fail("launchers nest at most %d deep%s", POOL_REF_LEVELS - 1,
             memberships->own != NULL ? ", and one with limits beside its pool's counts twice"
                                      : "");
    }
    for (unsigned i = memberships->launchers; i < memberships->count; i++)
        memberships->entries[i].level = i + 1;
    if (job->settings.pool[0] != '\0' && !job->membership->created &&
        job->membership->pool.page != NULL)
        advise_on_running_pool(job, &job->membership->pool);
}
