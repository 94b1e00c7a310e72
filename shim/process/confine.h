// The program puts itself under a seccomp filter.
#ifndef SHIM_PROCESS_CONFINE_H
#define SHIM_PROCESS_CONFINE_H

#include <stdbool.h>

// Makes the program's prctl or seccomp call, which installs `filter` (a struct sock_fprog), or
// strict mode if `strict` is set. Returns and sets errno as libc does.
long confine_install(long number, const long *arguments, bool strict, const void *filter);

#endif
