#include "shim/sys/futex.h"

#include <linux/futex.h>
#include <time.h>

#include "core/base/base.h"
#include "core/base/limit.h"
#include "shim/sys/clock.h"
#include "shim/sys/kernel_call.h"

#define NAP_NS (NS_PER_MS / 10)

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

void futex_wait(_Atomic uint32_t *word, uint32_t expected)
{
    if (KERNEL(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected) == KERNEL_FORBIDDEN)
        sleep_for(word, expected, NAP_NS);
}

void futex_wake(_Atomic uint32_t *word, int sleepers)
{
    KERNEL(SYS_futex, word, FUTEX_WAKE_PRIVATE, sleepers);
}
