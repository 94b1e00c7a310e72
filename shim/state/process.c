#include "shim/state/process.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "core/base/arena.h"
#include "core/os/settings_load.h"
#include "shim/state/descriptor_table.h"
#include "shim/state/lock.h"
#include "shim/state/pools.h"
#include "shim/state/say.h"
#include "shim/state/thread.h"
#include "shim/sys/kernel_call.h"
#include "shim/sys/signals.h"

// What every start touches of it then lies on one page.
PLACED_LAST _Alignas(4096) struct process process;
_Atomic int process_state_word;
bool process_is_constructed;

// The process that this memory belongs to. The kernel zeroes it in the child of any fork, so forks
// through clone() or _Fork() are noticed too, while a vfork child sees its parent's.
static _Atomic long *owner;
static bool skipped_atfork;

_Noreturn void process_refuse(const char *why)
{
    log_setup(LEVEL_ERROR, say_on_stderr);
    log_line(LEVEL_ERROR, why);
    for (;;)
        KERNEL(SYS_exit_group, EXIT_BAD_SETTING);
}

static void take_ownership(void)
{
    static _Atomic long unwiped;
    _Atomic long *page = arena_map(sizeof(*page));
    if (page)
        KERNEL(SYS_madvise, page, sizeof(*page), MADV_WIPEONFORK);
    owner = page ? page : &unwiped;
    STORE_RELAXED(owner, KERNEL(SYS_getpid));
}

// A call that waits keeps asking. Only an epoll set waits without.
static bool nobody_awaits(const struct flow *flow)
{
    (void)flow;
    return false;
}

static enum process_state set_up(void)
{
    struct settings *settings = &process.settings;
    struct throttle *throttle = &process.throttle;
    char message[LOG_LINE_MAX];
    struct text why = text_in(message, sizeof(message));
    struct raw_settings raw;

    settings_gather(&raw, environ);
    if (!settings_load(settings, &raw, &why))
        process_refuse(message);
    if (settings->disable)
        return PROCESS_PASSING;
    log_setup(settings->log, say_in_log);
    settings_warn(settings, environ);

    throttle_init(throttle, settings, &shim_platform);
    throttle->refiller.lone_waiters_step = true;
    throttle->refiller.is_awaited = nobody_awaits;
    if (!pools_join(throttle, settings, environ, &why))
        process_refuse(message);
    if (settings->retry.enabled)
        retries_init(&process.retries, settings, &shim_platform);
    if (throttle->pool_count > 0)
        return PROCESS_LIMITING;
    if (settings->given[SETTING_PROFILE] &&
        strcmp(program_invocation_short_name, "bwthrottle") != 0)
        log_line(LEVEL_WARN, "BWTHROTTLE_PROFILE has no effect with the library alone; start the "
                             "program with bwthrottle");
    if (settings->stats && throttle_add_private_pool(throttle))
        return PROCESS_COUNTING;
    return settings->retry.enabled ? PROCESS_RETRYING : PROCESS_PASSING;
}

void process_start(void)
{
    int state = PROCESS_UNSTARTED;
    if (process_state() != PROCESS_UNSTARTED || !environ ||
        !atomic_compare_exchange_strong(&process_state_word, &state, PROCESS_STARTING))
        return;
    int saved_errno = errno;
    state = set_up();
    if (state != PROCESS_PASSING)
        take_ownership();
    atomic_store_explicit(&process_state_word, state, memory_order_release);
    errno = saved_errno;
}

void process_give_up(bool warn, const char *reason)
{
    static _Atomic bool warned;
    if (warn)
        say_unlimited(&warned, "this process", reason);
    STORE_RELAXED(&process_state_word, PROCESS_PASSING);
    fdmap_clear(&descriptors);
}

static void become_child(void)
{
    int saved_errno = errno;
    bool torn = process_lock_forked();
    throttle_forked(&process.throttle, torn);
    if (process_is_limiting())
        pools_forked(&process.throttle);
    if (process_has_retry_budget())
        retries_forked(&process.retries, torn);
    if (process.on_forked)
        process.on_forked(torn);
    thread_forked();
    errno = saved_errno;
}

void process_notice_fork(void)
{
    long nobody = 0;
    if (LIKELY(!owner || LOAD_RELAXED(owner) != 0) ||
        !atomic_compare_exchange_strong(owner, &nobody, KERNEL(SYS_getpid)))
        return;
    skipped_atfork = true;
    become_child();
}

bool process_is_vfork_child(void)
{
    if (!owner)
        return false;
    if (LOAD_RELAXED(owner) == 0) {
        process_lock();
        process_unlock();
    }
    long pid = KERNEL(SYS_getpid);
    return pid > 0 && pid != LOAD_RELAXED(owner);
}

bool process_skipped_atfork(void)
{
    return skipped_atfork;
}

void process_after_fork(void)
{
    // Before Linux 4.14 the kernel does not wipe it.
    if (LOAD_RELAXED(owner) != KERNEL(SYS_getpid))
        STORE_RELAXED(owner, 0);
    process_lock();
    skipped_atfork = false;
    process_unlock();
}
