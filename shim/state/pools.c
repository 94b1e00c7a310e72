#include "shim/state/pools.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

#include "shim/state/environment.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/sys/real.h"
#include "shim/sys/sandbox.h"

static struct memberships memberships;

static bool may_open(void)
{
    return sandbox_allows(CALL_OPEN);
}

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
    memberships.may_open = may_open;
    bool joined =
        memberships_inherit(&memberships, envp, why) &&
        memberships_join(&memberships, (struct job_request){.settings = settings}, envp, why);
    memberships.program = NULL;
    if (!joined)
        return false;
    if (memberships_attach(&memberships, settings, throttle) &&
        (throttle->pool_count == 0 || environment_remember(envp)))
        return true;
    return text_refuse(why, "out of memory");
}

void pools_catch_truncation(void)
{
    if (memberships.count > 0 && sandbox_allows(CALL_OPEN))
        shared_catch_truncation(REAL(sigaction));
}

void pools_forked(struct throttle *throttle)
{
    if (memberships.count > 0 && sandbox_allows(CALL_OPEN))
        memberships_rejoin(&memberships, throttle);
}

void pools_follow(void)
{
    memberships_follow(&memberships);
}

void pools_leave(void)
{
    if (memberships.count > 0 && sandbox_allows(CALL_OPEN))
        memberships_leave(&memberships);
}

void pools_before_becoming(uid_t user)
{
    if (memberships.count == 0 || user == (uid_t)-1 || !sandbox_allows(CALL_OPEN) ||
        process_is_vfork_child())
        return;
    int saved_errno = errno;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    for (unsigned i = 0; i < memberships.count; i++) {
        struct shared_pool *pool = &memberships.entries[i].pool;
        if (pool->page != NULL && pool->home.user != user)
            shared_carry(pool);
    }
    pthread_setcancelstate(cancel_state, &cancel_state);
    errno = saved_errno;
}

static struct shared_pool *carried_by(unsigned fd)
{
    for (unsigned i = 0; fd >= CARRIED_FIRST && i < memberships.count; i++) {
        struct shared_pool *pool = &memberships.entries[i].pool;
        if ((unsigned)pool->carried != fd)
            continue;
        int saved_errno = errno;
        bool is_carried = sandbox_allows(CALL_OPEN) && shared_is_carried(pool);
        errno = saved_errno;
        if (is_carried)
            return pool;
    }
    return NULL;
}

bool pools_carry(unsigned fd)
{
    return carried_by(fd) != NULL;
}

void pools_make_way(unsigned fd)
{
    struct shared_pool *pool = carried_by(fd);
    if (pool != NULL && !process_is_vfork_child())
        shared_move_carried(pool);
}

const struct memberships *process_memberships(void)
{
    return &memberships;
}
