#ifndef SHIM_HOOKS_FCNTL_H
#define SHIM_HOOKS_FCNTL_H

#include <stdarg.h>

// The optional argument is an int or a pointer. Like libc, read it as a word whether or not it is
// there.
#define OPTIONAL_ARGUMENT(name, last)                                                              \
    va_list list;                                                                                  \
    va_start(list, last);                                                                          \
    void *name = va_arg(list, void *); /* NOLINT(bugprone-macro-parentheses) */                    \
    va_end(list)

// Learn from a call that has been made, through libc or through syscall(), and return its result.
long after_fcntl(long result, int fd, int command, long argument);
long after_ioctl(long result, int fd, unsigned request, const void *argument);

#endif
