#include "shim/sys/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "shim/sys/kernel_call.h"

// An allocator may make these calls while it starts up, before our constructor and with its own
// lock held. dlsym could allocate, so until load they go straight to the kernel.

static ssize_t early_read(int fd, void *buffer, size_t size)
{
    return with_errno(KERNEL(SYS_read, fd, buffer, size));
}

static ssize_t early_write(int fd, const void *buffer, size_t size)
{
    return with_errno(KERNEL(SYS_write, fd, buffer, size));
}

static int early_close(int fd)
{
    return (int)with_errno(KERNEL(SYS_close, fd));
}

_Atomic real_function real_table[REAL_COUNT] = {
    [REAL_read] = (real_function)early_read,
    [REAL_write] = (real_function)early_write,
    [REAL_close] = (real_function)early_close,
};

// Arrays rather than pointers, which would each cost a relocation.
#define REAL_NAME(name) #name,
static const char names[REAL_COUNT][24] = {REALS_AT_LOAD(REAL_NAME) REALS_ON_DEMAND(REAL_NAME)};

static int unavailable(void)
{
    errno = ENOSYS;
    return -1;
}

real_function real_find(enum real_id id)
{
    int saved_errno = errno;
    real_function function = (real_function)unavailable;
    void *address = dlsym(RTLD_NEXT, names[id]);
    if (address)
        memcpy(&function, &address, sizeof(function));
    else
        dlerror(); // or the program would find our failure
    STORE_RELAXED(&real_table[id], function);
    errno = saved_errno;
    return function;
}

void real_find_at_load(void)
{
    static const enum real_id wanted[] = {REALS_AT_LOAD(REAL_ID)};
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        real_find(wanted[i]);
}
