// System calls that may be made inside somebody else's process. They pass none of the shim's hooks,
// are no cancellation points, leave errno alone and return a negative error number.
#ifndef CORE_OS_KERNEL_H
#define CORE_OS_KERNEL_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "core/policy/endpoint.h"

#define SYSCALL_ARGUMENTS 6

// What a call returns that was not made, because the program's sandbox forbids it.
#define KERNEL_FORBIDDEN (-EPERM)

// The shim links its own in place of kernel_call.c.
long kernel_call(long number, const long arguments[SYSCALL_ARGUMENTS]);

#define KERNEL(...) KERNEL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_PADDED(number, a, b, c, d, e, f, ...)                                               \
    kernel_call(number,                                                                            \
                (const long[]){(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)})

// The one of the two that takes 64-bit offsets.
#ifdef SYS_fcntl64
#define SYS_FCNTL SYS_fcntl64
#else
#define SYS_FCNTL SYS_fcntl
#endif

// Turns a result into libc's convention.
static inline long with_errno(long result)
{
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}

void kernel_close(int fd);

// A signal may cut it short.
void kernel_nap(int duration_ms);

// An integer option of level SOL_SOCKET.
int kernel_socket_option(int fd, int name);

// Bytes that wait to be read.
int kernel_unread_bytes(int fd);

// What tells a socket from every other since boot, or 0 if the kernel will not say.
uint64_t kernel_socket_cookie(int fd);

// `call` is SYS_getsockname or SYS_getpeername. False unless that gives an IP address.
bool kernel_socket_end(int fd, long call, enum transport transport, struct endpoint *end);

// Reads the start of a small file and ends it with a NUL.
bool kernel_read_file(const char *path, char *buffer, size_t size);

#endif
