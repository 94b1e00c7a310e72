#include "shim/process/unlimited.h"

#include <errno.h>
#include <string.h>

#include "core/base/arena.h"
#include "core/base/log.h"
#include "core/exec/daemon.h"
#include "core/exec/preload.h"
#include "shim/process/image.h"
#include "shim/state/environment.h"
#include "shim/state/pools.h"
#include "shim/sys/kernel_call.h"
#include "shim/sys/sandbox.h"

#define SAID_MAX 509

// What has been warned about. It is shared with forks, because a shell runs each command in one.
struct said {
    _Atomic uint64_t programs[SAID_MAX];
    _Atomic bool environment, library;
};

PLACED_LAST struct said own_said;
static struct said *_Atomic said = &own_said;

static void warn(const char *name, const char *rest, bool suits_relay)
{
    char buffer[LOG_LINE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add_quoted(&text, name, strlen(name));
    text_add(&text, rest);
    if (suits_relay)
        program_add_remedy(&text);
    log_line(LEVEL_WARN, buffer);
}

void unlimited_warn_at_load(void)
{
    if (image.is_go)
        program_warn(&(struct program){.kind = PROGRAM_GO}, program_invocation_short_name);
    else if (image.has_liburing)
        warn(program_invocation_short_name,
             " uses liburing, and what it sends or receives through io_uring is not limited", true);
    else if (image.has_own_calls)
        warn(program_invocation_short_name,
             " uses sockets by system calls of its own, which are not limited", true);
}

// Not at load, where a shared mapping would be the dearest single step.
void unlimited_before_fork(void)
{
    if (said != &own_said || !log_enabled(LEVEL_WARN) || !sandbox_allows(CALL_OPEN))
        return;
    void *page = arena_map_shared(sizeof *said);
    if (page != NULL)
        said = memcpy(page, &own_said, sizeof own_said);
}

bool unlimited_is_news(const struct program *program)
{
    return atomic_exchange(&said->programs[program->identity % SAID_MAX], program->identity) !=
           program->identity;
}

void unlimited_warn_about_library(const char *name)
{
    if (!atomic_exchange(&said->library, true))
        warn(name, " is not limited: " SHIM_NAME " cannot be read from where it runs", true);
}

void unlimited_warn_about_environment(const char *name)
{
    if (!atomic_exchange(&said->environment, true))
        warn(name,
             " is not limited: its environment drops LD_PRELOAD or the limit; "
             "bwthrottle keeps both, and BWTHROTTLE_DISABLE=1 exempts it quietly",
             false);
}

void unlimited_warn_about_daemon(int fd, const struct sockaddr *address, socklen_t length)
{
    char path[UNIX_PATH_SIZE];
    char bound_path[UNIX_PATH_SIZE] = "";
    const char *program = program_invocation_short_name;
    if (!daemon_path_of(address, length, path) || program == NULL || !sandbox_allows(CALL_OPEN))
        return;
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    if (daemon_needs_bound_path(program) && KERNEL(SYS_getpeername, fd, &peer, &size) == 0)
        daemon_path_of((struct sockaddr *)&peer, size, bound_path);
    int saved_errno = errno;
    daemon_warn(&(struct daemon_visit){program, path, bound_path, path},
                environment_remembered(JOB_START_VARIABLE), process_memberships());
    errno = saved_errno;
}
