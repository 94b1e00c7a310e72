// The shim's kernel_call makes no call that the program's sandbox forbids.
#ifndef SHIM_SYS_KERNEL_CALL_H
#define SHIM_SYS_KERNEL_CALL_H

#include "core/os/kernel.h"
#include "shim/sys/libc.h"

// The same without asking the sandbox, for calls that the program itself makes.
long kernel_call_unchecked(long number, const long arguments[SYSCALL_ARGUMENTS]);

#endif
