#include "shim/ready/spin.h"

#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/sys/clock.h"
#include "shim/sys/libc.h"

// A program may try each of its sockets, and some of them again, before it waits.
#define SPARE_REFUSALS 4

static THREAD_LOCAL uint32_t refusals;

void spin_note_progress(void)
{
    refusals = 0;
}

void spin_note_refusal(void)
{
    const struct refiller *refiller = &process.throttle.refiller;
    if (++refusals <= LOAD_RELAXED(&refiller->active) + SPARE_REFUSALS)
        return;
    _Atomic uint32_t nothing = 0;
    futex_sleep(&nothing, 0, min_i64(LOAD_RELAXED(&refiller->next_ns), clock_now_ns() + SLICE_NS));
    refusals = 0;
}
