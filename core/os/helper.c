#include "core/os/helper.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "core/base/environment.h"
#include "core/base/kernel_abi.h"
#include "core/base/text.h"
#include "core/os/kernel.h"
#include "core/os/signal_mask.h"

#define CLONE_ARGUMENT_WORDS 8

bool helper_may_fork(void)
{
    struct stat own;
    struct stat children;
    return stat("/proc/self/ns/pid", &own) == 0 &&
           stat("/proc/self/ns/pid_for_children", &children) == 0 && own.st_ino == children.st_ino;
}

bool helper_would_come_back(void)
{
    int adopts_orphans = 0;
    KERNEL(SYS_prctl, PR_GET_CHILD_SUBREAPER, &adopts_orphans);
    return adopts_orphans || KERNEL(SYS_getpid) == 1;
}

pid_t helper_fork(void)
{
    return (pid_t)KERNEL(SYS_clone, 0, 0, 0, 0, 0);
}

// Since Linux 7.1 it leaves no zombie under a process 1 that reaps nothing, as in many containers.
static pid_t fork_orphan(void)
{
    const uint64_t arguments[CLONE_ARGUMENT_WORDS] = {CLONE_AUTOREAP};
    long child = KERNEL(SYS_prctl, PR_GET_SECCOMP) == 0
                     ? KERNEL(SYS_clone3, arguments, sizeof arguments)
                     : -ENOSYS;
    return child >= 0 ? (pid_t)child : helper_fork();
}

// An orphan that came back to this process would be a child like any other, so there it stays the
// kind that a wait does not see.
int helper_start(void (*prepare)(void *context), void *context)
{
    uint64_t mask;
    bool stays_child = helper_would_come_back();
    if (!helper_may_fork() || !signals_block(&mask))
        return -1;
    pid_t child = helper_fork();
    if (child == 0 && prepare != NULL)
        prepare(context);
    if (child == 0 && !stays_child && fork_orphan() != 0)
        KERNEL(SYS_exit_group, 0);
    if (child == 0)
        return 0;
    if (child > 0 && !stays_child)
        KERNEL(SYS_wait4, child, NULL, __WALL, NULL);
    signals_restore(mask);
    return child > 0 ? 1 : (int)with_errno(child);
}

// The arguments lie end to end.
void helper_leave_job(char *const *argv, const char *name)
{
    size_t count = word_count(argv);
    if (count > 0) {
        size_t size = (size_t)(argv[count - 1] + strlen(argv[count - 1]) - program_invocation_name);
        memset(program_invocation_name, 0, size);
        struct text title = text_in(program_invocation_name, size + 1);
        text_add(&title, name);
    }
    KERNEL(SYS_prctl, PR_SET_NAME, name);
    KERNEL(SYS_setsid);
}
