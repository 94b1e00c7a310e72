#include "shim/sys/kernel_call.h"

#include <unistd.h>

#include "shim/sys/real.h"
#include "shim/sys/sandbox.h"

// libc's syscall() is itself hooked, and finding the real one takes dlsym.
long kernel_call_unchecked(long number, const long arguments[SYSCALL_ARGUMENTS])
{
#if defined(__x86_64__) && defined(__LP64__)
    register long fourth __asm__("r10") = arguments[3];
    register long fifth __asm__("r8") = arguments[4];
    register long sixth __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = arguments[0];
    register long x1 __asm__("x1") = arguments[1];
    register long x2 __asm__("x2") = arguments[2];
    register long x3 __asm__("x3") = arguments[3];
    register long x4 __asm__("x4") = arguments[4];
    register long x5 __asm__("x5") = arguments[5];
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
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
