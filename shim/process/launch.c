#include <errno.h>
#include <pthread.h>

#include "core/base/environment.h"
#include "core/base/file_name.h"
#include "core/exec/local_tool.h"
#include "core/os/kernel.h"
#include "shim/process/handover.h"
#include "shim/process/launch.h"
#include "shim/process/life.h"
#include "shim/process/spawn_actions.h"
#include "shim/process/unlimited.h"
#include "shim/state/environment.h"
#include "shim/state/pools.h"
#include "shim/state/process.h"
#include "shim/sys/sandbox.h"

// What is about to be started, and how.
struct plan {
    struct program program;
    const char *path; // as a search has found it
    int directory;    // where that starts, if it is relative
    bool is_exempt;
    bool hands_over;
    bool without_shim;
    unsigned pools; // a bit for each that the program will open; no other should wait for it
};

static void inspect(struct plan *plan, const struct launch *launch)
{
    if (launch->fd != AT_FDCWD && plan->path[0] == '\0') {
        char buffer[32];
        struct text path = text_in(buffer, sizeof buffer);
        text_add_fd_path(&path, launch->fd);
        program_inspect(&plan->program, AT_FDCWD, buffer);
    } else {
        program_inspect(&plan->program, plan->directory, plan->path);
    }
}

static const char *name_of(const struct launch *launch)
{
    bool has_argument = launch->argv != NULL && launch->argv[0] != NULL;
    return launch->path != NULL && launch->path[0] == '\0' && has_argument ? launch->argv[0]
                                                                           : launch->path;
}

// An exec that is going to fail must do so here, where the program gets its errno.
static bool will_run(const struct plan *plan)
{
    return plan->path != NULL && !plan->program.may_not_run &&
           (plan->path[0] == '\0' || faccessat(plan->directory, plan->path, X_OK, 0) == 0);
}

static void look_ahead(struct plan *plan, const struct launch *launch)
{
    struct program *program = &plan->program;
    program->kind = plan->path != NULL ? PROGRAM_ORDINARY : PROGRAM_MISSING;
    if (plan->path != NULL && sandbox_allows(CALL_OPEN))
        inspect(plan, launch);
    if ((program->kind == PROGRAM_OTHER_ARCHITECTURE || program->kind == PROGRAM_OTHER_LIBC) &&
        !environment_has_only_this_shim(launch->envp))
        program->kind = PROGRAM_ORDINARY;
    plan->hands_over = (launch->needs_relay || program_suits_relay(program->kind)) &&
                       !environment_drops_limit(launch->envp) && will_run(plan) &&
                       handover_is_possible(launch->fd, launch->envp);
}

static void prepare_without_relay(struct plan *plan, const struct launch *launch)
{
    enum program_kind kind = plan->program.kind;
    plan->without_shim = kind == PROGRAM_OTHER_LIBC;
    if (program_needs_warning(&plan->program) && !is_local_tool(name_of(launch), launch->argv) &&
        unlimited_is_news(&plan->program))
        program_warn(&plan->program, name_of(launch));
    if (!program_loads_shim(kind))
        return;
    if (environment_drops_limit(launch->envp)) {
        unlimited_warn_about_environment(name_of(launch));
    } else if (environment_hides_shim(launch->envp)) {
        plan->without_shim = true;
        unlimited_warn_about_library(name_of(launch));
    }
}

static bool is_within_reach(const struct shared_pool *pool)
{
    return !sandbox_allows(CALL_OPEN) || shared_is_within_reach(pool);
}

static unsigned pools_within_reach(void)
{
    const struct memberships *memberships = process_memberships();
    unsigned pools = 0;
    for (unsigned i = 0; i < memberships->count; i++) {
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

static int call(const struct plan *plan, const struct launch *launch, char *const *envp)
{
    if (!plan->hands_over)
        return launch->call(launch, envp);
    if (launch->is_execve)
        handover_try_in_place(launch, plan->path, plan->program.kind, envp);
    return handover_call(launch, plan->path, unlimited_is_news(&plan->program), envp);
}

static int call_with_environment(const struct plan *plan, const struct launch *launch)
{
    struct next_environment next = {.envp = launch->envp, .without_shim = plan->without_shim};
    if (plan->is_exempt || !environment_has_changes(&next))
        return call(plan, launch, launch->envp);

    char *entries[environment_entry_count(&next)];
    char strings[environment_string_size(&next)];
    environment_build(&next, entries, text_in(strings, sizeof strings));
    tell_pools(&next, plan->pools, shared_expect_arrival);
    int result = call(plan, launch, entries);
    if (result != 0)
        tell_pools(&next, plan->pools, shared_withdraw_arrival);
    return result;
}

static void make_plan(struct plan *plan, const struct launch *launch, char *found)
{
    plan->is_exempt = environment_is_exempt(launch->envp);
    launch_pass_carried(launch->envp);
    if (plan->is_exempt)
        return;
    plan->path = launch->path;
    if (launch->search && launch->path != NULL && sandbox_allows(CALL_OPEN))
        plan->path = program_find(launch->path, environment_get(environ, "PATH"), found);
    int changed = plan->path != NULL && plan->path[0] != '/' && sandbox_allows(CALL_OPEN)
                      ? spawn_open_directory(launch->actions)
                      : -1;
    plan->directory = changed >= 0 ? changed : launch->fd;
    look_ahead(plan, launch);
    if (changed >= 0)
        kernel_close(changed);
    if (!plan->hands_over && !launch->needs_relay)
        prepare_without_relay(plan, launch);
    if (plan->hands_over || (program_loads_shim(plan->program.kind) && !plan->without_shim))
        plan->pools = pools_within_reach();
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
    pools_follow();

    // Looking at the file passes cancellation points, and the real call is none.
    struct plan plan = {0};
    char found[launch->search ? PATH_MAX : 1];
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    make_plan(&plan, launch, found);
    pthread_setcancelstate(cancel_state, &cancel_state);
    errno = saved_errno;
    return plan.hands_over || !launch->needs_relay ? call_with_environment(&plan, launch) : -1;
}
