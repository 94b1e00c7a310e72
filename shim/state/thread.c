#include "shim/state/thread.h"

#include <pthread.h>

#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/sys/sandbox.h"
#include "shim/sys/signals.h"

#define GRACE_NS (10 * NS_PER_MS)
#define RETRY_AFTER_FAILURE_NS NS_PER_S
#define DEPARTURE_POLL_NS (NS_PER_MS / 10)
#define DEPARTURE_TIMEOUT_NS (2 * NS_PER_S)

static struct refiller *const refiller = &process.throttle.refiller;

// All guarded by the lock, though `wanted` is also read without.
static _Atomic bool wanted = true; // false while one runs
static unsigned aside;             // calls in progress that must not meet one
static int64_t next_attempt_ns;
static long thread_id; // of the latest, which may have gone

static void *run(void *unused)
{
    KERNEL(SYS_prctl, PR_SET_NAME, "bwthrottle");
    for (bool again = true; again;) {
        refiller_run(refiller);
        // Whoever began to wait just now has seen that there is a thread, and counts on it.
        process_lock();
        again = refiller->running = !aside && refiller_waiting(refiller) > 0;
        thread_id = KERNEL(SYS_gettid);
        STORE_RELAXED(&wanted, !again);
        process_unlock();
    }
    return unused;
}

// pthread_create allocates, so it is not for a handler or for a child with the parent's libc locks.
static bool may_create(void)
{
    return process_is_constructed && sandbox_allows(CALL_THREAD) && !process_is_vfork_child() &&
           !process_skipped_atfork();
}

// The thread inherits the mask, so that it never takes a signal meant for the program.
static bool create(void)
{
    sigset_t all;
    sigset_t before;
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigfillset(&all);
    sigdelset(&all, SIGBUS); // a pool's file may be cut short under it
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, &attributes, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error == 0;
}

void thread_ensure(void)
{
    if (!LOAD_RELAXED(&wanted) || !may_create())
        return;
    int saved_errno = errno;
    uint64_t mask = 0;
    signals_block(&mask); // until it is known whether `running` is true
    process_lock();
    bool start = LOAD_RELAXED(&wanted) && !signals_in_handler(mask) && !aside &&
                 refiller_waiting(refiller) > 0 && refiller->now_ns >= next_attempt_ns;
    if (start) {
        STORE_RELAXED(&wanted, false);
        refiller->running = true;
    }
    process_unlock();
    if (start && !create()) {
        process_lock();
        next_attempt_ns = refiller->now_ns + RETRY_AFTER_FAILURE_NS;
        refiller->running = refiller->stopping = false;
        STORE_RELAXED(&wanted, true);
        process_unlock();
    }
    signals_restore(mask);
    errno = saved_errno;
}

void thread_ensure_for_transfer(void)
{
#ifdef __GLIBC__
    extern void *__libc_calloc(size_t count, size_t size);
    void *(*volatile in_use)(size_t, size_t) = calloc;
    if (in_use != __libc_calloc)
        return;
#endif
    thread_ensure();
}

int64_t thread_grace_ns(void)
{
    return LOAD_RELAXED(&wanted) || refiller_stands_back(refiller) ? 0 : GRACE_NS;
}

// A thread that has returned still counts against its process for a moment.
static bool has_gone(void)
{
    process_lock();
    bool gone = LOAD_RELAXED(&wanted) &&
                (thread_id == 0 || KERNEL(SYS_tgkill, KERNEL(SYS_getpid), thread_id, 0) != 0);
    if (gone)
        thread_id = 0;
    process_unlock();
    return gone;
}

void thread_step_aside(void)
{
    if (!process_is_limiting() || process_is_vfork_child())
        return;
    process_lock();
    aside++;
    refiller_stop(refiller);
    process_unlock();

    _Atomic uint32_t nothing = 0;
    int64_t deadline_ns = clock_now_ns() + DEPARTURE_TIMEOUT_NS;
    while (!has_gone() && clock_now_ns() < deadline_ns)
        futex_sleep(&nothing, 0, clock_now_ns() + DEPARTURE_POLL_NS);
}

// The next wait starts a new thread. Starting one here could come between two steps of a change of
// identity, and would inherit the half-way state.
void thread_resume(void)
{
    if (!process_is_limiting() || process_is_vfork_child())
        return;
    process_lock();
    aside -= aside > 0;
    process_unlock();
}

void thread_forked(void)
{
    STORE_RELAXED(&wanted, true);
    aside = 0;
    next_attempt_ns = 0;
    thread_id = 0;
}
