// Measures and cuts a program's iovec array without allocating.
#ifndef SHIM_SYS_VECTOR_H
#define SHIM_SYS_VECTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

// It is on the stack, possibly a signal handler's.
#define VECTOR_WINDOW 64

struct vector_window {
    int length;
    struct iovec entries[VECTOR_WINDOW];
};

// Rules out NULL and its neighbours. Proving more of a pointer would take a system call.
bool may_read(const void *pointer);

// False for an array that the kernel will refuse: let it.
bool vector_measure(const struct iovec *vector, size_t length, size_t *size);

// Describes `*count` bytes from `done` bytes in, and lowers `*count` if the window is too small.
void vector_cut(struct vector_window *window, const struct iovec *vector, size_t length,
                size_t done, size_t *count);

#endif
