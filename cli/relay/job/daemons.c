#include "cli/relay/job/daemons.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/sys/process.h"
#include "core/exec/daemon.h"

static const struct memberships *pools;

void daemons_open(const struct memberships *memberships)
{
    pools = memberships;
}

// The socket is not connected yet, so its peer cannot be asked.
static void find_bound_path(const char *path, char bound_path[UNIX_PATH_SIZE])
{
    char line[256];
    FILE *sockets = fopen("/proc/net/unix", "re");
    while (sockets && fgets(line, sizeof line, sockets)) {
        const char *found = strstr(line, path);
        if (found && found > line && found[-1] == ' ' && found[strlen(path)] == '.')
            snprintf(bound_path, UNIX_PATH_SIZE, "%.*s", (int)strcspn(found, "\n"), found);
    }
    if (sockets)
        fclose(sockets);
}

int daemons_serve_connect(struct notification *notification)
{
    struct sockaddr_un address = {0};
    socklen_t size = (socklen_t)min_u64((uint32_t)notification->argument[2], sizeof address);
    char path[UNIX_PATH_SIZE];
    if (notification_read(notification, notification->argument[1], &address, size) != 0 ||
        !daemon_path_of((struct sockaddr *)&address, size, path))
        return CALL_PROCEEDS;
    char program[32];
    char start[PROCESS_PATH_SIZE];
    char bound_path[UNIX_PATH_SIZE] = "";
    char reachable_path[sizeof start + sizeof path];
    process_name(notification->thread, program, sizeof program);
    if (daemon_needs_bound_path(program))
        find_bound_path(path, bound_path);
    snprintf(reachable_path, sizeof reachable_path, "%s/%s",
             process_path(start, notification->thread, path[0] == '/' ? "root" : "cwd"), path);
    daemon_warn(&(struct daemon_visit){program, path, bound_path, reachable_path},
                getenv(JOB_START_VARIABLE), pools);
    return CALL_PROCEEDS;
}
