#include <errno.h>
#include <pthread.h>

#include "core/base/environment.h"
#include "shim/process/launch.h"
#include "shim/process/life.h"
#include "shim/process/unlimited.h"
#include "shim/state/environment.h"
#include "shim/state/pools.h"
#include "shim/state/process.h"
#include "shim/sys/sandbox.h"

// Not inlined, so that only a call that searches has the buffer on its stack.
__attribute__((noinline)) static void inspect_in_path(struct program *program, const char *name)
{
    char found[PATH_MAX];
    const char *path = program_find(name, environment_get(environ, "PATH"), found);
    if (path != NULL)
        program_inspect(program, AT_FDCWD, path);
}

static void inspect(struct program *program, const struct launch *launch)
{
    if (launch->search) {
        inspect_in_path(program, launch->path);
    } else if (launch->fd != AT_FDCWD && launch->path[0] == '\0') {
        char buffer[32];
        struct text path = text_in(buffer, sizeof buffer);
        text_add(&path, "/proc/self/fd/");
        text_add_number(&path, (uint64_t)launch->fd);
        program_inspect(program, AT_FDCWD, buffer);
    } else {
        program_inspect(program, launch->fd, launch->path);
    }
}

static const char *name_of(const struct launch *launch)
{
    bool has_argument = launch->argv != NULL && launch->argv[0] != NULL;
    return launch->path[0] == '\0' && has_argument ? launch->argv[0] : launch->path;
}

static enum program_kind look_ahead(const struct launch *launch)
{
    struct program program = {.kind = PROGRAM_MISSING};
    if (launch->path == NULL)
        return PROGRAM_MISSING;
    if (sandbox_allows(CALL_OPEN))
        inspect(&program, launch);
    else
        program.kind = PROGRAM_ORDINARY;
    if ((program.kind == PROGRAM_OTHER_ARCHITECTURE || program.kind == PROGRAM_OTHER_LIBC) &&
        !environment_has_only_this_shim(launch->envp))
        program.kind = PROGRAM_ORDINARY;

    if (program_loads_shim(program.kind) && environment_drops_limit(launch->envp))
        unlimited_warn_about_environment(name_of(launch));
    else if (!program_loads_shim(program.kind) && program.kind != PROGRAM_MISSING)
        unlimited_warn_about_program(&program, name_of(launch));
    return program.kind;
}

static bool is_within_reach(const struct shared_pool *pool)
{
    return !sandbox_allows(CALL_OPEN) || shared_is_within_reach(pool);
}

// A bit for each pool that the program will be able to open. No other should wait for it.
static unsigned pools_to_join(enum program_kind kind)
{
    const struct memberships *memberships = process_memberships();
    unsigned pools = 0;
    for (unsigned i = 0; program_loads_shim(kind) && i < memberships->count; i++) {
        const struct shared_pool *pool = &memberships->entries[i].pool;
        if (pool->page != NULL && is_within_reach(pool))
            pools |= 1U << i;
    }
    return pools;
}

void launch_pass_carried(char *const *envp)
{
    const struct memberships *memberships = process_memberships();
    for (unsigned i = 0; i < memberships->count && sandbox_allows(CALL_OPEN); i++) {
        const struct membership *membership = &memberships->entries[i];
        if (membership->pool.carried != 0)
            shared_pass_carried(&membership->pool, !environment_is_exempt(envp) &&
                                                       environment_follows(membership, envp) &&
                                                       !is_within_reach(&membership->pool));
    }
}

static void tell_pools(const struct next_environment *next, unsigned pools,
                       void (*tell)(const struct shared_pool *))
{
    for (unsigned i = 0; pools >> i != 0; i++)
        if ((pools >> i & 1) != 0 && next->refs[i][0] != '\0')
            tell(&process_memberships()->entries[i].pool);
}

static int call_with_environment(const struct launch *launch, enum program_kind kind,
                                 unsigned pools)
{
    struct next_environment next = {.envp = launch->envp,
                                    .without_shim = kind == PROGRAM_OTHER_LIBC};
    if (!environment_has_changes(&next))
        return launch->call(launch, launch->envp);
    char *entries[environment_entry_count(&next)];
    char strings[environment_string_size(&next)];
    environment_build(&next, entries, text_in(strings, sizeof strings));
    tell_pools(&next, pools, shared_expect_arrival);
    int result = launch->call(launch, entries);
    if (result != 0)
        tell_pools(&next, pools, shared_withdraw_arrival);
    return result;
}

int launch_run(const struct launch *launch)
{
    int saved_errno = errno;
    process_start();
    life_before_exec();
    errno = saved_errno;
    if (!process_is_limiting())
        return launch->call(launch, launch->envp);
    throttle_flush(&process.throttle);

    // Looking at the file passes cancellation points, and the real call is none.
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    launch_pass_carried(launch->envp);
    bool is_exempt = environment_is_exempt(launch->envp);
    enum program_kind kind = is_exempt ? PROGRAM_MISSING : look_ahead(launch);
    unsigned pools = pools_to_join(kind);
    pthread_setcancelstate(cancel_state, &cancel_state);
    errno = saved_errno;
    return is_exempt ? launch->call(launch, launch->envp)
                     : call_with_environment(launch, kind, pools);
}
