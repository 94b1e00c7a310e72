#include "cli/relay/trap/abilities.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/sys/credentials.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "core/base/kernel_abi.h"
#include "core/os/helper.h"

enum probe {
    PROBE_TRACE,
    PROBE_COPY,
    PROBE_LISTENER,
    PROBES,
};

// Shared with the child. A probe that kills it leaves its error at EPERM.
struct findings {
    enum probe begun;
    int error[PROBES];
};

struct abilities abilities = {.may_trace = true, .may_copy_fds = true};

static int try_listener(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                   &(struct sock_fprog){1, &allow}) < 0
               ? errno
               : 0;
}

// The first two name nothing, so a call that is allowed fails for that reason.
static int try(enum probe probe)
{
    if (probe == PROBE_TRACE)
        return ptrace(PTRACE_SEIZE, 0, 0, 0) != 0 && errno != ESRCH ? errno : 0;
    if (probe == PROBE_COPY)
        return syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno != EBADF ? errno : 0;
    return try_listener();
}

static _Noreturn void try_the_rest(struct findings *findings)
{
    prctl(PR_SET_DUMPABLE, 0);
    while (findings->begun < PROBES) {
        enum probe probe = findings->begun++;
        findings->error[probe] = EPERM;
        findings->error[probe] = try(probe);
    }
    _exit(0);
}

static void probe_in_children(void)
{
    struct findings *findings =
        mmap(NULL, sizeof *findings, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int tries = 0; findings != MAP_FAILED && findings->begun < PROBES && tries < PROBES;
         tries++) {
        pid_t child = helper_fork();
        if (child == 0)
            try_the_rest(findings);
        while (child > 0 && waitpid(child, NULL, __WALL) < 0 && errno == EINTR)
            continue;
    }
    if (findings == MAP_FAILED)
        return;
    abilities = (struct abilities){.may_trace = findings->error[PROBE_TRACE] == 0,
                                   .may_copy_fds = findings->error[PROBE_COPY] == 0,
                                   .listener_error = findings->error[PROBE_LISTENER]};
    munmap(findings, sizeof *findings);
}

const char *abilities_explain_listener(int error)
{
    switch (error) {
    case EBUSY:
        return "another supervisor has this process's one seccomp listener, as under WSL2 with "
               "mirrored networking";
    case EOVERFLOW:
        return "this kernel's seccomp messages are too long for it";
    case EINVAL:
        return "this kernel has no seccomp listeners: it is gVisor, or older than Linux 5.0";
    default:
        return "a sandbox forbids the system call seccomp (for a systemd service, add "
               "SystemCallFilter=seccomp pidfd_getfd ptrace)";
    }
}

// The option came with the release that the relay needs for giving descriptors.
static bool kernel_is_too_old(void)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool is_old = fd >= 0 && socket_namespace(fd) == 0;
    close_and_clear(&fd);
    return is_old;
}

const char *abilities_probe(void)
{
    if (!helper_may_fork())
        return proc_is_ours() ? "its process would be the first of a new process namespace"
                              : NEEDS_PROC;
    // gVisor has no such option either, whatever version it claims.
    bool is_old = kernel_is_too_old();
    if (is_old || prctl(PR_GET_SECCOMP) != 0)
        probe_in_children();
    if (abilities.listener_error != 0 && abilities.listener_error != EBUSY)
        return abilities_explain_listener(abilities.listener_error);
    if (is_old)
        return NEEDS_NEWER_KERNEL;
    if (!abilities.may_copy_fds && !abilities.may_trace)
        return "a sandbox forbids both of the system calls pidfd_getfd and ptrace (for a systemd "
               "service, add SystemCallFilter=seccomp pidfd_getfd ptrace)";
    return NULL;
}

static int yama_scope(void)
{
    FILE *setting = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    if (!setting)
        return 0;
    int digit = fgetc(setting);
    fclose(setting);
    return digit - '0';
}

const char *abilities_explain_reach(void)
{
    int error = errno;
    int scope = yama_scope();
    errno = error;
    return scope >= 2 ? "kernel.yama.ptrace_scope is above 1, so it may not inspect the command"
                      : "it may not inspect the command";
}

bool abilities_need_ancestor(void)
{
    return yama_scope() == 1 && !process_has_capability(CAP_SYS_PTRACE);
}
