#include "shim/state/lock.h"

#include <limits.h>

#include "core/base/limit.h"
#include "shim/state/process.h"
#include "shim/sys/signals.h"

enum {
    UNLOCKED,
    LOCKED,
    CONTENDED
};

static _Atomic uint32_t lock_word;
static THREAD_LOCAL unsigned lock_depth;
static THREAD_LOCAL uint64_t mask_before_lock;
static THREAD_LOCAL bool mask_was_changed;

static void wait_on(_Atomic uint32_t *word, uint32_t expected, int64_t deadline_ns)
{
    futex_sleep(word, expected, deadline_ns);
}

static void wake_all(_Atomic uint32_t *word)
{
    futex_wake(word, INT_MAX);
}

static void acquire(void)
{
    uint32_t seen = UNLOCKED;
    if (atomic_compare_exchange_strong(&lock_word, &seen, LOCKED))
        return;
    while (atomic_exchange(&lock_word, CONTENDED) != UNLOCKED)
        futex_wait(&lock_word, CONTENDED);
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
        futex_wake(&lock_word, 1);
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
