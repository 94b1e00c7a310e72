#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64

#include "core/exec/daemon.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/base/file_name.h"

// ssh binds its control socket under its name, a dot and this many random letters, and then renames
// it.
#define SSH_SUFFIX_BYTES 16

bool daemon_path_of(const struct sockaddr *address, socklen_t length, char path[UNIX_PATH_SIZE])
{
    size_t start = offsetof(struct sockaddr_un, sun_path);
    if (length <= start || address->sa_family != AF_UNIX)
        return false;
    *(char *)mempcpy(path, (const char *)address + start,
                     min_u64(length - start, UNIX_PATH_SIZE - 1)) = '\0';
    return path[0] != '\0';
}

bool daemon_needs_bound_path(const char *program)
{
    return strcmp(program, "ssh") == 0;
}

static bool is_ssh_master(const struct daemon_visit *visit)
{
    size_t length = strlen(visit->path);
    return strncmp(visit->bound_path, visit->path, length) == 0 &&
           visit->bound_path[length] == '.' &&
           strlen(visit->bound_path) == length + 1 + SSH_SUFFIX_BYTES;
}

static bool is_container_daemon(const struct daemon_visit *visit)
{
    static const char names[][16] = {"docker.sock", "podman.sock", "containerd.sock",
                                     "buildkitd.sock"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(file_name(visit->path), names[i]) == 0)
            return true;
    return false;
}

// Its other Unix sockets are the name services', which are the system's.
static bool is_tmux_server(const struct daemon_visit *visit)
{
    bool is_systems =
        strncmp(visit->path, "/run/", 5) == 0 || strncmp(visit->path, "/var/", 5) == 0;
    return strncmp(visit->program, "tmux", 4) == 0 &&
           (!is_systems || strstr(visit->path, "tmux") != NULL);
}

// A listener's credentials name the process that called listen, which has often forked and gone.
static bool is_older_than_job(const char *path, const char *job_start)
{
    struct stat status;
    return stat(path, &status) == 0 &&
           (job_start == NULL ||
            (int64_t)status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / NS_PER_MS <=
                strtoll(job_start, NULL, 10));
}

static void warn(const struct daemon_visit *visit, const char *daemon, const char *remedy)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add_quoted(&text, visit->program, strlen(visit->program));
    text_add(&text, " hands its work to ");
    text_add(&text, daemon);
    text_add(&text, " outside this job, whose traffic is not limited; ");
    text_add(&text, remedy);
    log_line(LEVEL_WARN, buffer);
}

void daemon_warn(const struct daemon_visit *visit, const char *job_start,
                 const struct memberships *memberships)
{
    static const struct {
        enum job_warning warning;
        bool (*matches)(const struct daemon_visit *visit);
        const char *name, *remedy;
    } daemons[] = {
        {JOB_WARNING_SSH_MASTER, is_ssh_master, "a ControlMaster",
         "limit it with sudo bwthrottle --attach PID, or give ssh -o ControlPath=none"},
        {JOB_WARNING_CONTAINER_DAEMON, is_container_daemon, "a container daemon",
         "limit that daemon, as with sudo bwthrottle --attach docker.service"},
        {JOB_WARNING_TMUX_SERVER, is_tmux_server, "a tmux server",
         "run bwthrottle inside tmux, or limit the server with sudo bwthrottle --attach PID"},
    };
    for (size_t i = 0; i < COUNT_OF(daemons); i++)
        if (daemons[i].matches(visit) && is_older_than_job(visit->reachable_path, job_start) &&
            memberships_are_first_to_say(memberships, daemons[i].warning, job_start))
            warn(visit, daemons[i].name, daemons[i].remedy);
}
