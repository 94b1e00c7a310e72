#ifndef SHIM_HOOKS_FCNTL_H
#define SHIM_HOOKS_FCNTL_H

// Learn from a call that has been made, through libc or through syscall(), and return its result.
long after_fcntl(long result, int fd, int command, long argument);
long after_ioctl(long result, int fd, unsigned request, const void *argument);

#endif
