#include "shim/process/late_handover.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/exec/handover.h"
#include "shim/process/image.h"
#include "shim/process/launch.h"
#include "shim/state/pools.h"
#include "shim/state/process.h"
#include "shim/sys/real.h"
#include "shim/sys/sandbox.h"

#define OWN_FILE "/proc/self/exe"

// What it starts sees another file system, and may run on another libc.
static bool changes_root(void)
{
    const char *name = program_invocation_short_name;
    return strcmp(name, "bwrap") == 0 || strcmp(name, "flatpak-bwrap") == 0 ||
           strcmp(name, "chroot") == 0;
}

static bool is_taking_over(char **argv)
{
    return argv != NULL && argv[0] != NULL && argv[1] != NULL &&
           strcmp(argv[HANDOVER_AT_FLAG], HANDOVER_FLAG) == 0;
}

static bool has_slow_network(void)
{
    return process.settings.network.is_set || memberships_have_network(process_memberships());
}

static bool needs_relay(void)
{
    return process.settings.engine == ENGINE_RELAY || image.is_go || image.has_liburing ||
           image.has_own_calls || changes_root() || has_slow_network();
}

// A test that ran on a fast network would pass for the wrong reason.
static _Noreturn void refuse_slow_network(void)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    enum setting_id id = settings_network_cause(&process.settings);
    text_add(&why, id != SETTING_COUNT ? setting_table[id].variable : "the pool's slow network");
    text_add(&why, " needs the relay, and this program cannot be handed over to it; start it "
                   "with bwthrottle --engine relay");
    process_refuse(buffer);
}

// The path that it was started by gives the process its name. For a script that is not the
// program's.
static const char *own_path(char buffer[PATH_MAX])
{
    struct stat own, named;
    const char *name = (const char *)getauxval(AT_EXECFN);
    if (name != NULL && stat(OWN_FILE, &own) == 0 && stat(name, &named) == 0 &&
        own.st_dev == named.st_dev && own.st_ino == named.st_ino)
        return name;
    ssize_t length = readlink(OWN_FILE, buffer, PATH_MAX - 1);
    buffer[length > 0 ? length : 0] = '\0';
    return length > 0 ? buffer : NULL;
}

static int call_execve(const struct launch *launch, char *const *envp)
{
    return REAL(execve)(launch->path, launch->argv, envp);
}

void hand_over_self(char **argv)
{
    char buffer[PATH_MAX];
    if (!needs_relay() || is_taking_over(argv))
        return;
    // Started as `ld.so PROGRAM`, it has no base, and the loader's own arguments are gone.
    if (argv != NULL && getauxval(AT_BASE) != 0 && sandbox_allows(CALL_OPEN))
        launch_run(&(struct launch){call_execve, AT_FDCWD, own_path(buffer), .argv = argv,
                                    .envp = environ, .needs_relay = true});
    if (has_slow_network())
        refuse_slow_network();
}
