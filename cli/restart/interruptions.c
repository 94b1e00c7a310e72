#include "cli/restart/interruptions.h"

#include <errno.h>

#include "core/os/signal_mask.h"

bool interruptions_block(sigset_t *before)
{
    int saved_errno = errno;
    bool has_any = false;
    sigset_t set;
    sigemptyset(&set);
    for (int number = 1; number < NSIG; number++) {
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
