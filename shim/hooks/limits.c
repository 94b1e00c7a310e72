// A hard limit can never be raised again, and a relay that a later step starts would inherit it. So
// the job's relay is started just before one is lowered.
#include <sys/resource.h>

#include "shim/process/handover.h"
#include "shim/state/process.h"
#include "shim/sys/kernel_call.h"
#include "shim/sys/real.h"
#include "shim/sys/sandbox.h"

// With fewer no program could start, and more are enough for any relay.
#define FILES_LEAST 8
#define FILES_AMPLE 65536

// As the kernel has it on every architecture.
struct limit {
    uint64_t soft, hard;
};

__attribute__((noinline)) static bool hampers_relay(int resource, uint64_t hard)
{
    struct limit now;
    bool matters = resource == RLIMIT_NOFILE
                       ? hard >= FILES_LEAST && hard < FILES_AMPLE
                       : resource == RLIMIT_AS || resource == RLIMIT_DATA || resource == RLIMIT_CPU;
    return matters && KERNEL(SYS_prlimit64, 0, resource, NULL, &now) == 0 && hard < now.hard;
}

// The kernel has found the pointer good once it has refused to apply it to no process.
__attribute__((no_sanitize("address", "undefined"))) static int
change_limit(pid_t process_id, int resource, const void *wanted, void *before)
{
    // A sanitizer's runtime sets its limits before libc can be used.
    if (process_is_constructed && process_id == 0 && wanted != NULL && process_is_limiting() &&
        sandbox_allows(CALL_THREAD) &&
        KERNEL(SYS_prlimit64, -1, resource, wanted, NULL) == -ESRCH &&
        hampers_relay(resource, ((const struct limit *)wanted)->hard))
        handover_start_relay();
    return (int)with_errno(kernel_call_unchecked(
        SYS_prlimit64,
        (const long[SYSCALL_ARGUMENTS]){process_id, resource, (long)wanted, (long)before}));
}

#ifdef __GLIBC__
#define RESOURCE __rlimit_resource_t

HOOK int setrlimit64(RESOURCE resource, const struct rlimit64 *wanted)
{
    return change_limit(0, resource, wanted, NULL);
}

HOOK int prlimit64(pid_t process_id, RESOURCE resource, const struct rlimit64 *wanted,
                   struct rlimit64 *before)
{
    return change_limit(process_id, resource, wanted, before);
}
#else
#define RESOURCE int
#endif

#if defined __LP64__ || !defined __GLIBC__
HOOK int prlimit(pid_t process_id, RESOURCE resource, const struct rlimit *wanted,
                 struct rlimit *before)
{
    return change_limit(process_id, resource, wanted, before);
}
#else
// A 32-bit program of glibc's that still uses this has limits of 32 bits.
static uint64_t widened(rlim_t limit)
{
    return limit == RLIM_INFINITY ? RLIM64_INFINITY : limit;
}

HOOK int prlimit(pid_t process_id, RESOURCE resource, const struct rlimit *wanted,
                 struct rlimit *before)
{
    struct limit wide = {0};
    struct limit was;
    if (wanted != NULL)
        wide = (struct limit){widened(wanted->rlim_cur), widened(wanted->rlim_max)};
    int result = change_limit(process_id, resource, wanted != NULL ? &wide : NULL, &was);
    if (result == 0 && before != NULL)
        *before = (struct rlimit){(rlim_t)min_u64(was.soft, RLIM_INFINITY),
                                  (rlim_t)min_u64(was.hard, RLIM_INFINITY)};
    return result;
}
#endif

HOOK int setrlimit(RESOURCE resource, const struct rlimit *wanted)
{
    return prlimit(0, resource, wanted, NULL);
}
