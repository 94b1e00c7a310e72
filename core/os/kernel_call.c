// kernel_call for our own programs, in which libc's syscall() is no hook. Keep it alone in this
// file, which the linker leaves out of the shim.
#include <unistd.h>

#include "core/os/kernel.h"

long kernel_call(long number, const long arguments[SYSCALL_ARGUMENTS])
{
    int saved_errno = errno;
    long result = syscall(number, arguments[0], arguments[1], arguments[2], arguments[3],
                          arguments[4], arguments[5]);
    if (result == -1)
        result = -errno;
    errno = saved_errno;
    return result;
}
