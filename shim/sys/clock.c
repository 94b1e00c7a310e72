#include "shim/sys/clock.h"

#include <link.h>
#include <time.h>
#include <unistd.h>

#include "core/base/base.h"
#include "core/base/limit.h"
#include "shim/sys/kernel_call.h"

static _Atomic bool is_libcs;

static int64_t to_ns(struct timespec time)
{
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

int64_t clock_now_ns(void)
{
    struct timespec now = {0};
    if (LIKELY(LOAD_RELAXED(&is_libcs)) || KERNEL(SYS_clock_gettime, CLOCK_MONOTONIC, &now) != 0)
        clock_gettime(CLOCK_MONOTONIC, &now);
    return to_ns(now);
}

int64_t clock_wall_ns(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    return to_ns(now);
}

// Nobody replaces getpagesize, not even an old libpthread, so the segment that holds it is libc's.
static int has_clock_in_libc(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)getpagesize - start < segment->p_memsz)
            return (uintptr_t)clock_gettime - start < segment->p_memsz ? 1 : -1;
    }
    return 0;
}

void clock_examine(void)
{
    STORE_RELAXED(&is_libcs, dl_iterate_phdr(has_clock_in_libc, NULL) > 0);
}
