// Ways past the shim, for the far end of a link and for asking what the machine allows.
#ifndef TEST_SHIM_SCENARIO_KERNEL_H
#define TEST_SHIM_SCENARIO_KERNEL_H

#include <dlfcn.h>
#include <errno.h>
#include <sys/syscall.h>

#include "test/support/check.h"
#include "test/support/newer_calls.h"

#define CHECK_FAILS(call, error)                                                                   \
    do {                                                                                           \
        errno = 0;                                                                                 \
        long result = (long)(call);                                                                \
        int cause = errno;                                                                         \
        check_order(__FILE__, __LINE__, #call " fails", result, -1, CHECK_EQUAL);                  \
        check_order(__FILE__, __LINE__, #call " gives " #error, cause, error, CHECK_EQUAL);        \
    } while (0)

// libc's own function, as a foreign-function interface finds it: no hook stands in front.
#define UNHOOKED(name) ((__typeof__(&(name)))dlsym(dlopen("libc.so.6", RTLD_LAZY), #name))

static long (*kernel)(long number, ...);

__attribute__((constructor)) static void find_kernel(void)
{
    kernel = UNHOOKED(syscall);
}

// Pass the result of a call that the shim did not see, so that no fault of its own can skip a test.
static inline void skip_if_refused(long result, const char *reason)
{
    if (result < 0)
        check_skip(reason);
}

#endif
