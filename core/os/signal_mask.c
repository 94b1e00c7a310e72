#include "core/os/signal_mask.h"

#include <time.h>

#include "core/os/kernel.h"

// libc sends this to every thread for a set-id call, and holds its locks until all have answered.
#ifdef __GLIBC__
#define SIGNAL_FOR_SET_ID 33
#else
#define SIGNAL_FOR_SET_ID 34
#endif

static bool block(uint64_t set, uint64_t *before)
{
    return KERNEL(SYS_rt_sigprocmask, SIG_BLOCK, &set, before, sizeof(set)) == 0;
}

bool signals_block(uint64_t *before)
{
    return block(~(SIGNAL_FAULTS | SIGNAL_BIT(SIGNAL_FOR_SET_ID)), before);
}

bool signals_block_one(int number, uint64_t *before)
{
    return block(SIGNAL_BIT(number), before);
}

void signals_discard(int number)
{
    uint64_t set = SIGNAL_BIT(number);
    struct timespec now = {0};
    KERNEL(SYS_rt_sigtimedwait, &set, NULL, &now, sizeof(set));
}

void signals_restore(uint64_t mask)
{
    KERNEL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}
