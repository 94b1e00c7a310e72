#include "shim/process/life.h"

#include <pthread.h>
#include <unistd.h>

#include "core/membership/cap_saver.h"
#include "core/os/stats.h"
#include "shim/process/image.h"
#include "shim/process/late_handover.h"
#include "shim/process/unlimited.h"
#include "shim/ready/epoll_set.h"
#include "shim/ready/watch.h"
#include "shim/socket/attempt.h"
#include "shim/socket/bypass.h"
#include "shim/socket/descriptor.h"
#include "shim/socket/trace.h"
#include "shim/state/lock.h"
#include "shim/state/pools.h"
#include "shim/state/process.h"
#include "shim/state/say.h"
#include "shim/sys/clock.h"
#include "shim/sys/inspect.h"
#include "shim/sys/real.h"
#include "shim/sys/sandbox.h"
#include "shim/transfer/stream_table.h"

// Other members of a shared pool can use the tokens that this program's sockets hold.
static void return_credit(void)
{
    if (process_memberships()->count == 0 || LOAD_RELAXED(&descriptors.end) == 0 ||
        process_is_vfork_child())
        return;
    process_lock();
    for (int fd = fdmap_next(&descriptors, 0); fd >= 0; fd = fdmap_next(&descriptors, fd + 1)) {
        struct sock *sock = entry_sock(fdmap_get(&descriptors, fd));
        for (int direction = UP; sock && direction < DIRECTIONS; direction++)
            flow_cancel(&sock->flow[direction]);
    }
    refiller_step(&process.throttle.refiller, clock_now_ns());
    process_unlock();
}

// The fast path knows no quotas.
static void end_shortcuts(void)
{
    for (int fd = fdmap_next(&descriptors, 0); fd >= 0; fd = fdmap_next(&descriptors, fd + 1)) {
        struct sock *sock = entry_sock(fdmap_get(&descriptors, fd));
        if (sock)
            sock_set(sock, HAS_SHORTCUT << UP | HAS_SHORTCUT << DOWN, false);
    }
}

static void check_for_bypasses(void)
{
    for (int fd = fdmap_next(&descriptors, 0); fd >= 0; fd = fdmap_next(&descriptors, fd + 1)) {
        struct sock *sock = entry_sock(fdmap_get(&descriptors, fd));
        if (sock)
            bypass_check(sock, fd);
    }
}

void life_before_exec(void)
{
    bypass_note_sharing();
    if (fdmap_next(&epoll_sets, 0) < 0 || process_is_vfork_child())
        return;
    process_lock();
    watches_release_all();
    epoll_sets_before_exec();
    process_unlock();
}

static void unpark_all(void)
{
    if (!watches_any_parked() || process_is_vfork_child())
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
    bypass_note_sharing();
    if (process_is_limiting()) {
        pools_follow();
        unlimited_before_fork();
    }
    errno = saved_errno;
}

// Only glibc gives a constructor the arguments.
__attribute__((constructor)) static void on_load(int argc, char **argv)
{
    (void)argc;
    int saved_errno = errno;
    real_find_at_load();
    process_start();
    process_is_constructed = true;
    pools_catch_truncation();
    if (process_is_tracking()) {
        pthread_atfork(before_fork, NULL, process_after_fork);
        clock_examine();
    }
    attempts_prepare();
    if (process_is_throttling()) {
        // stdio reaches these without passing any hook.
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
            if (kernel_socket_inode(fd) > 0)
                descriptor_socket(fd);
        }
    }
    if (process_is_limiting()) {
        process.throttle.on_quota_added = end_shortcuts;
        image_examine();
        hand_over_self(GLIBC_MINOR > 0 ? argv : NULL);
        unlimited_warn_at_load();
        if (sandbox_allows(CALL_OPEN))
            cap_savers_start(process_memberships(), GLIBC_MINOR > 0 ? argv : NULL);
    }
    trace_start();
    errno = saved_errno;
}

// Once in each process, though not in a forked child that used no socket.
static void write_stats(void)
{
    static _Atomic uint32_t written;
    if (!process.settings.stats || !process_is_first_time(&written))
        return;
    const struct meter *meter = process.throttle.refiller.meter;
    struct retry_counts retry = retries_counts(&process.retries);
    struct report report = {&process.throttle, program_invocation_short_name,
                            (uint64_t)KERNEL(SYS_getpid),
                            process_has_retry_budget() ? &retry : NULL};
    if (process_forks() == 0 || LOAD_RELAXED(&meter->bytes[UP]) ||
        LOAD_RELAXED(&meter->bytes[DOWN]) || retry.attempts || retry.refusals)
        stats_write(&report, process.settings.stats, say_on_stderr);
}

void life_before_stderr_closes(void)
{
    if (process_is_throttling() && stats_go_to_stderr(&process.settings) &&
        !process_is_vfork_child())
        write_stats();
}

void life_leave(void)
{
    static _Atomic uint32_t left;
    if (!process_is_throttling() || process_is_vfork_child() || !process_is_first_time(&left))
        return;
    unpark_all();
    check_for_bypasses();
    return_credit();
    throttle_flush(&process.throttle);
    write_stats();
    if (process_is_limiting())
        pools_leave();
}

__attribute__((destructor)) static void on_exit_called(void)
{
    // exit() flushes streams after the destructors, too late for their bytes to be counted.
    if (process_is_throttling() && process.settings.stats)
        streams_flush_at_exit();
    life_leave();
}
