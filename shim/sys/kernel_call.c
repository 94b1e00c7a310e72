#include "shim/sys/kernel_call.h"

#include <unistd.h>

#include "core/os/trap.h"
#include "shim/sys/real.h"
#include "shim/sys/sandbox.h"

// libc's syscall() is itself hooked, and finding the real one takes dlsym.
// A sanitizer's runtime comes here before it has made its own maps.
__attribute__((no_sanitize_address)) long
kernel_call_unchecked(long number, const long arguments[SYSCALL_ARGUMENTS])
{
#if HAS_TRAP
    return trap(number, arguments);
#else
    int saved_errno = errno;
    long result = REAL(syscall)(number, arguments[0], arguments[1], arguments[2], arguments[3],
                                arguments[4], arguments[5]);
    if (result == -1)
        result = -errno;
    errno = saved_errno;
    return result;
#endif
}

long kernel_call(long number, const long arguments[SYSCALL_ARGUMENTS])
{
    if (!sandbox_allows_call(number, arguments))
        return KERNEL_FORBIDDEN;
    return kernel_call_unchecked(number, arguments);
}
