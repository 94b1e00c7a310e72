#include "shim/state/process.h"

#include <pthread.h>
#include <sys/mman.h>

#include "core/base/arena.h"
#include "core/os/settings_load.h"
#include "shim/process/stats.h"
#include "shim/process/unlimited.h"
#include "shim/ready/watch.h"
#include "shim/socket/attempt.h"
#include "shim/socket/descriptor.h"
#include "shim/socket/trace.h"
#include "shim/state/lock.h"
#include "shim/state/pools.h"
#include "shim/state/say.h"
#include "shim/state/thread.h"
#include "shim/sys/inspect.h"
#include "shim/sys/real.h"
#include "shim/sys/signals.h"

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

PLACED_LAST struct process process;
_Atomic int process_state_word;
bool process_is_constructed;

// The process that this memory belongs to. The kernel zeroes it in the child of any fork, so forks
// through clone() or _Fork() are noticed too, while a vfork child sees its parent's.
static _Atomic long *owner;
static bool bare;

static _Noreturn void refuse(const char *why)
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

static enum process_state set_up(void)
{
    struct settings *settings = &process.settings;
    struct throttle *throttle = &process.throttle;
    char message[LOG_LINE_MAX];
    struct text why = text_in(message, sizeof(message));
    struct raw_settings raw;

    settings_gather(&raw, environ);
    if (!settings_load(settings, &raw, &why))
        refuse(message);
    if (settings->disable)
        return PROCESS_PASSING;
    log_setup(settings->log, say_in_log);
    settings_warn(settings, environ);

    throttle_init(throttle, settings, &shim_platform);
    throttle->refiller.on_funded = watches_on_funded;
    throttle->refiller.lone_waiters_step = true;
    throttle->refiller.is_awaited = watches_await;
    if (!pools_join(throttle, settings, environ, &why))
        refuse(message);
    attempts_setup(settings, &shim_platform);
    if (throttle->pool_count > 0)
        return PROCESS_LIMITING;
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
    descriptors_drop_all();
}

static void become_child(void)
{
    int saved_errno = errno;
    bool torn = process_lock_forked();
    throttle_forked(&process.throttle, torn);
    if (process_is_limiting())
        pools_forked(&process.throttle);
    attempts_forked(torn);
    watches_forked(torn);
    thread_forked();
    stats_forked();
    errno = saved_errno;
}

void process_notice_fork(void)
{
    long nobody = 0;
    if (LIKELY(!owner || LOAD_RELAXED(owner) != 0) ||
        !atomic_compare_exchange_strong(owner, &nobody, KERNEL(SYS_getpid)))
        return;
    bare = true;
    become_child();
}

bool process_is_borrowed(void)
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

bool process_is_bare(void)
{
    return bare;
}

void process_before_exec(void)
{
    if (fdmap_next(&epoll_sets, 0) < 0 || process_is_borrowed())
        return;
    process_lock();
    watches_release_all();
    epoll_sets_before_exec();
    process_unlock();
}

static void unpark_all(void)
{
    if (!watches_any_parked() || process_is_borrowed())
        return;
    process_lock();
    watches_release_all();
    process_unlock();
}

// The child shares our epoll sets, and may outlive us, so nothing in them is left parked. The lock
// is not kept across the fork, which goes on to take locks whose holders may be waiting for ours.
static void before_fork(void)
{
    int saved_errno = errno;
    unpark_all();
    epoll_sets_note_fork();
    if (process_is_limiting())
        unlimited_before_fork();
    errno = saved_errno;
}

static void after_fork_in_child(void)
{
    // Before Linux 4.14 the kernel does not wipe it.
    if (LOAD_RELAXED(owner) != KERNEL(SYS_getpid))
        STORE_RELAXED(owner, 0);
    process_lock();
    bare = false;
    process_unlock();
}

__attribute__((constructor)) static void on_load(void)
{
    int saved_errno = errno;
    real_find_at_load();
    process_start();
    process_is_constructed = true;
    shared_guard_arm(REAL(sigaction));
    if (process_is_tracking()) {
        pthread_atfork(before_fork, NULL, after_fork_in_child);
        clock_examine();
    }
    if (process_is_throttling()) {
        // stdio reaches these without passing any hook.
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
            if (kernel_socket_inode(fd) > 0)
                descriptor_socket(fd);
        }
    }
    if (process_is_limiting())
        unlimited_warn_at_load();
    trace_start();
    errno = saved_errno;
}

static void leave(void)
{
    static _Atomic long left;
    if (!process_is_throttling() || process_is_borrowed() ||
        atomic_exchange(&left, LOAD_RELAXED(owner)) == LOAD_RELAXED(owner))
        return;
    unpark_all();
    throttle_flush(&process.throttle);
    stats_write_once();
    if (process_is_limiting())
        pools_leave();
}

__attribute__((destructor)) static void on_exit_called(void)
{
    stats_flush_streams();
    leave();
}

HOOK void _exit(int status)
{
    leave();
    REAL(_exit)(status);
    __builtin_unreachable();
}
HOOK_ALIAS(_Exit, _exit);

// AddressSanitizer's shared runtime ends a program in which another library comes before it. That
// check is about malloc, which we leave alone. A program's own definition wins over this one.
const char *__asan_default_options(void);
HOOK const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
