#include "cli/launcher/scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/sys/descriptors.h"
#include "core/base/file_name.h"
#include "core/os/helper.h"

#define PLAYER "bwthrottlectl"

static int player = -1;

// The one beside the launcher, or else on the PATH.
static const char *find_player(void)
{
    static char path[PATH_MAX];
    library_find_launcher(path);
    char *beside = formatted("%.*s" PLAYER, (int)(file_name(path) - path), path);
    if (access(beside, X_OK) == 0)
        return beside;
    free(beside);
    if (program_find(PLAYER, getenv("PATH"), path) == NULL)
        fail("--scenario needs " PLAYER ", which is not installed");
    return path;
}

void scenario_prepare(struct job *job)
{
    int ends[2];
    if (job->options.scenario == NULL)
        return;
    struct membership *pool = job->memberships.own != NULL ? job->memberships.own : job->membership;
    const char *path = find_player();
    char *words[] = {PLAYER,
                     "play",
                     pool->ref.name,
                     formatted("--scenario=%s", job->options.scenario),
                     "--job",
                     formatted("%d", (int)getpid()),
                     NULL};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        fail("--scenario: %s", strerror(errno));
    player = above_standard_fds(ends[0]);
    int its_end = above_standard_fds(ends[1]);
    int started = helper_start(NULL, NULL);
    if (started == 0) {
        helper_leave_job(NULL, PLAYER);
        dup2(its_end, STDOUT_FILENO);
        execv(path, words);
        _exit(EXIT_CANNOT_RUN);
    }
    close(its_end);
    if (started > 0 && read(player, &(char){0}, 1) == 1)
        return;
    memberships_leave(&job->memberships);
    fail("--scenario cannot be played, so the command was not run");
}

void scenario_begin(void)
{
    if (player >= 0)
        send(player, "", 1, MSG_NOSIGNAL);
}
