// What the kernel knows about a descriptor. Failures are negative error numbers, as with KERNEL.
#ifndef SHIM_SYS_INSPECT_H
#define SHIM_SYS_INSPECT_H

#include <stdint.h>

#include "shim/sys/kernel_call.h"

// The socket's inode number, which is unique among open sockets; 0 for any other open file.
int64_t kernel_socket_inode(int fd);

// F_GETFL.
int kernel_file_flags(int fd);

// How much more the send buffer takes, in the kernel's measure, which counts its overhead too.
int kernel_send_room(int fd);

// What poll reports within that time, which must be under a second.
int kernel_poll(int fd, short events, int64_t timeout_ns);

static inline int kernel_poll_now(int fd, short events)
{
    return kernel_poll(fd, events, 0);
}

// Whether the peer has finished sending, and no bytes wait to be read.
bool kernel_is_drained(int fd);

#endif
