#include "shim/state/lock.h"

#include <limits.h>
#include <time.h>

#include "core/base/limit.h"
#include "shim/state/process.h"
#include "shim/sys/signals.h"

#define FUTEX_WAIT_PRIVATE 128
#define FUTEX_WAKE_PRIVATE 129
#define LOCK_NAP_NS (NS_PER_MS / 10)

enum {
    UNLOCKED,
    LOCKED,
    CONTENDED
};

static _Atomic uint32_t lock_word;
static THREAD_LOCAL unsigned lock_depth;
static THREAD_LOCAL uint64_t mask_before_lock;
static THREAD_LOCAL bool mask_was_changed;

// Where a sandbox forbids futexes, nobody is woken, but everybody's deadline is near.
static long sleep_for(_Atomic uint32_t *word, uint32_t expected, int64_t duration_ns)
{
    struct timespec duration = {duration_ns / NS_PER_S, duration_ns % NS_PER_S};
    long result = KERNEL(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, &duration);
    if (result == KERNEL_FORBIDDEN)
        result = KERNEL(SYS_ppoll, NULL, 0, &duration);
    if (result == KERNEL_FORBIDDEN)
        result = KERNEL(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &duration);
    if (result == KERNEL_FORBIDDEN)
        result = KERNEL(SYS_nanosleep, &duration);
    return result;
}

bool futex_sleep(_Atomic uint32_t *word, uint32_t expected, int64_t deadline_ns)
{
    int64_t duration_ns = deadline_ns - clock_now_ns();
    return duration_ns > 0 && sleep_for(word, expected, min_i64(duration_ns, NS_PER_S)) == -EINTR;
}

bool futex_can_sleep(void)
{
    _Atomic uint32_t word = 0;
    return sleep_for(&word, 1, 0) != KERNEL_FORBIDDEN;
}

static void wait_on(_Atomic uint32_t *word, uint32_t expected, int64_t deadline_ns)
{
    futex_sleep(word, expected, deadline_ns);
}

static void wake_all(_Atomic uint32_t *word)
{
    KERNEL(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void acquire(void)
{
    uint32_t seen = UNLOCKED;
    if (atomic_compare_exchange_strong(&lock_word, &seen, LOCKED))
        return;
    while (atomic_exchange(&lock_word, CONTENDED) != UNLOCKED) {
        if (KERNEL(SYS_futex, &lock_word, FUTEX_WAIT_PRIVATE, CONTENDED) == KERNEL_FORBIDDEN)
            sleep_for(&lock_word, CONTENDED, LOCK_NAP_NS);
    }
}

void process_lock(void)
{
    if (lock_depth > 0) {
        lock_depth++;
        return;
    }
    uint64_t before = 0;
    bool changed = signals_block(&before);
    process_notice_fork();
    acquire();
    lock_depth = 1;
    mask_before_lock = before;
    mask_was_changed = changed;
}

void process_unlock(void)
{
    if (--lock_depth > 0)
        return;
    if (atomic_exchange(&lock_word, UNLOCKED) == CONTENDED)
        KERNEL(SYS_futex, &lock_word, FUTEX_WAKE_PRIVATE, 1);
    if (mask_was_changed)
        signals_restore(mask_before_lock);
}

bool process_lock_forked(void)
{
    return atomic_exchange(&lock_word, UNLOCKED) != UNLOCKED;
}

const struct platform shim_platform = {
    .now_ns = clock_now_ns,
    .wall_ns = clock_wall_ns,
    .lock = process_lock,
    .unlock = process_unlock,
    .wait = wait_on,
    .wake = wake_all,
};
