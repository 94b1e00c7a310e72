// exit_group stops at the relay too, and libc takes its failure for impossible: it goes on to end
// one thread, or to crash.
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/restart/interruptions.h"
#include "cli/restart/next.h"
#include "cli/restart/restart.h"
#include "core/os/output.h"
#include "core/settings/settings.h"
#include "core/step/entry.h"

#define RELAY_HAS_DIED                                                                             \
    "bwthrottle: the relay has died: this program's connections were reset, and it could make "    \
    "no more\n"

static _Noreturn void end_without_relay(int status)
{
    const long arguments[SYSCALL_ARGUMENTS] = {status != 0 ? status : EXIT_BAD_SETTING, EXIT_MARK};
    output_to_stderr(RELAY_HAS_DIED, sizeof RELAY_HAS_DIED - 1);
    for (;;)
        next_syscall(SYS_exit_group, arguments);
}

// With a relay the call does not return, but for a signal.
EXPORTED void _exit(int status)
{
    while (next_syscall(SYS_exit_group, (const long[SYSCALL_ARGUMENTS]){status}) != 0 &&
           errno == EINTR)
        continue;
    end_without_relay(status);
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}

#ifdef __GLIBC__
// libc's own exit passes no hook, but this runs after every destructor.
static void near_the_end(int status, void *context)
{
    (void)context;
    interruptions_block(NULL);
    if (next_syscall(SYS_close, (const long[SYSCALL_ARGUMENTS]){-1, CLOSING_MARK, -1}) != 0 &&
        errno == ENOSYS) {
        fcloseall();
        end_without_relay(status);
    }
}

__attribute__((constructor)) static void be_last(void)
{
    on_exit(near_the_end, NULL);
}
#endif
