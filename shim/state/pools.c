#include "shim/state/pools.h"

#include <errno.h>

#include "shim/state/environment.h"
#include "shim/state/lock.h"
#include "shim/sys/sandbox.h"

static struct lineage lineage;

bool membership_join(struct throttle *throttle, const struct settings *settings, char *const *envp,
                     struct text *why)
{
    // Before libc has started it may not know the name yet.
    char name[MEMBER_NAME_SIZE] = "";
    lineage.program = program_invocation_short_name;
    if (lineage.program == NULL || *lineage.program == '\0') {
        KERNEL(SYS_prctl, PR_GET_NAME, name);
        lineage.program = name;
    }
    lineage.now_ns = host_now_ns;
    bool joined = lineage_inherit(&lineage, envp, why) &&
                  (settings->pool[0] == '\0' || lineage_join_named(&lineage, settings, envp, why));
    lineage.program = NULL;
    if (!joined)
        return false;
    if (lineage_attach(&lineage, settings, throttle) &&
        (throttle->scope_count == 0 || exec_environment_remember(envp)))
        return true;
    return text_refuse(why, "out of memory");
}

void membership_forked(struct throttle *throttle)
{
    if (lineage.count > 0 && sandbox_allows(CALL_OPEN))
        lineage_rejoin(&lineage, throttle);
}

void membership_leave(void)
{
    if (lineage.count > 0 && sandbox_allows(CALL_OPEN))
        lineage_leave(&lineage);
}

const struct lineage *membership_lineage(void)
{
    return &lineage;
}
