#include "shim/state/pools.h"

#include <errno.h>
#include <signal.h>

#include "shim/state/environment.h"
#include "shim/state/lock.h"
#include "shim/sys/real.h"
#include "shim/sys/sandbox.h"

static struct memberships memberships;

bool pools_join(struct throttle *throttle, const struct settings *settings, char *const *envp,
                struct text *why)
{
    // Before libc has started it may not know the name yet.
    char name[MEMBER_NAME_SIZE] = "";
    memberships.program = program_invocation_short_name;
    if (memberships.program == NULL || *memberships.program == '\0') {
        KERNEL(SYS_prctl, PR_GET_NAME, name);
        memberships.program = name;
    }
    memberships.now_ns = clock_now_ns;
    bool joined =
        memberships_inherit(&memberships, envp, why) &&
        (settings->pool[0] == '\0' || memberships_join_named(&memberships, settings, envp, why));
    memberships.program = NULL;
    if (!joined)
        return false;
    if (memberships_attach(&memberships, settings, throttle) &&
        (throttle->pool_count == 0 || environment_remember(envp)))
        return true;
    return text_refuse(why, "out of memory");
}

void pools_guard(void)
{
    if (memberships.count > 0 && sandbox_allows(CALL_OPEN))
        shared_guard_arm(REAL(sigaction));
}

void pools_forked(struct throttle *throttle)
{
    if (memberships.count > 0 && sandbox_allows(CALL_OPEN))
        memberships_rejoin(&memberships, throttle);
}

void pools_leave(void)
{
    if (memberships.count > 0 && sandbox_allows(CALL_OPEN))
        memberships_leave(&memberships);
}

const struct memberships *process_memberships(void)
{
    return &memberships;
}
