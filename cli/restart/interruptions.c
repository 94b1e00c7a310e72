#include "cli/restart/interruptions.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "cli/restart/next.h"
#include "core/os/signal_mask.h"

static _Atomic bool is_sandboxed;

void interruptions_note_sandbox(void)
{
    is_sandboxed = true;
}

// Like libc's, it reads five arguments however many were passed.
EXPORTED int prctl(int option, ...)
{
    long arguments[SYSCALL_ARGUMENTS] = {option};
    va_list list;
    va_start(list, option);
    for (int i = 1; i < 5; i++)
        arguments[i] = va_arg(list, long);
    va_end(list);
    if (option == PR_SET_SECCOMP)
        interruptions_note_sandbox();
    return (int)next_syscall(SYS_prctl, arguments);
}

bool interruptions_block(sigset_t *before)
{
    int saved_errno = errno;
    bool has_any = false;
    sigset_t set;
    sigemptyset(&set);
    for (int number = 1; number < NSIG && !is_sandboxed; number++) {
        struct sigaction action;
        if (!(SIGNAL_BIT(number) & SIGNAL_FAULTS) && sigaction(number, NULL, &action) == 0 &&
            action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
            !(action.sa_flags & SA_RESTART)) {
            sigaddset(&set, number);
            has_any = true;
        }
    }
    errno = saved_errno;
    return has_any && sigprocmask(SIG_BLOCK, &set, before) == 0;
}
