// The seccomp filters that the program has installed. A call that one forbids may kill the process,
// so the shim keeps a copy of each and runs it before making a call of its own.
#ifndef SHIM_SYS_SANDBOX_H
#define SHIM_SYS_SANDBOX_H

#include <stdbool.h>

// For callers that go through libc, and so cannot say exactly which call they will make.
enum sandbox_call {
    CALL_OPEN, // and whatever else it takes to use a file
    CALL_THREAD,
    CALL_GETSOCKOPT,
};

bool sandbox_allows(enum sandbox_call call);
bool sandbox_allows_call(long number, const long *arguments);

// Makes the program's prctl or seccomp call, which installs `filter` (a struct sock_fprog), or
// strict mode if `strict` is set. Returns and sets errno as libc does.
long sandbox_install(long number, const long *arguments, bool strict, const void *filter);

#endif
