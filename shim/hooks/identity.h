#ifndef SHIM_HOOKS_IDENTITY_H
#define SHIM_HOOKS_IDENTITY_H

#include "shim/sys/kernel_call.h"

// libc exports it without declaring it.
int capset(void *header, const void *data);

// Makes a namespace, capability or seccomp call for the program, with the refiller out of the way.
long identity_call(long number, const long arguments[SYSCALL_ARGUMENTS]);

#endif
