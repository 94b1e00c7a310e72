// The shim's own system calls. They pass no hook, are no cancellation points, leave errno alone
// and return a negative error number. One that the program's sandbox forbids is not made.
#ifndef SHIM_SYS_KERNEL_H
#define SHIM_SYS_KERNEL_H

#include <errno.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "shim/sys/libc.h"

#define SYSCALL_ARGUMENTS 6

// What a forbidden call returns.
#define KERNEL_FORBIDDEN (-EPERM)

long kernel_call(long number, const long arguments[SYSCALL_ARGUMENTS]);

// The same without asking the sandbox, for calls that the program itself makes.
long kernel_call_unchecked(long number, const long arguments[SYSCALL_ARGUMENTS]);

#define KERNEL(...) KERNEL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_PADDED(number, a, b, c, d, e, f, ...)                                               \
    kernel_call(number,                                                                            \
                (const long[]){(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)})

// Turns a result into libc's convention.
static inline long with_errno(long result)
{
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}

// The socket's inode number, which is unique among open sockets; 0 for any other open file.
int64_t kernel_socket_inode(int fd);

// An integer option of level SOL_SOCKET.
int kernel_socket_option(int fd, int name);

// F_GETFL.
int kernel_file_flags(int fd);

// Bytes that wait to be read.
int kernel_unread_bytes(int fd);

// What poll would report at this moment.
int kernel_poll_now(int fd, short events);

// Reads the start of a small file and ends it with a NUL.
bool kernel_read_file(const char *path, char *buffer, size_t size);

#endif
