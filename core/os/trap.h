// A system call without libc, for a library that stands in front of syscall().
#ifndef CORE_OS_TRAP_H
#define CORE_OS_TRAP_H

#include "core/os/kernel.h"

#if (defined(__x86_64__) && defined(__LP64__)) || defined(__aarch64__)
#define HAS_TRAP 1

// Returns a negated errno on failure.
__attribute__((no_sanitize_address)) static inline long
trap(long number, const long arguments[SYSCALL_ARGUMENTS])
{
#ifdef __x86_64__
    register long fourth __asm__("r10") = arguments[3];
    register long fifth __asm__("r8") = arguments[4];
    register long sixth __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
#else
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
#endif
}
#else
#define HAS_TRAP 0
#endif

#endif
