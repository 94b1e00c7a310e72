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

// The version that the hook stands for, where glibc has older ones of the name.
static const char *version_of(enum real_id id)
{
    switch (id) {
    case REAL_posix_spawn:
    case REAL_posix_spawnp:
        return "GLIBC_2.15";
#if UINTPTR_MAX == UINT32_MAX
    case REAL_fclose:
    case REAL_fdopen:
    case REAL_popen:
    case REAL_dlopen:
        return "GLIBC_2.1";
    case REAL_gethostbyname_r:
    case REAL_gethostbyname2_r:
        return "GLIBC_2.1.2";
    case REAL_fcntl:
        return "GLIBC_2.28";
#endif
    default:
        return NULL;
    }
}

#ifdef __GLIBC__
// Which version dlsym finds depends on the glibc: the oldest before 2.36, and then the newest. But
// dlvsym passes over another library's hook, so its answer counts only where there is none.
static void *in_version(void *found, const char *name, const char *version)
{
    Dl_info first, second;
    void *exact = dlvsym(RTLD_NEXT, name, version);
    if (!exact)
        dlerror(); // an architecture that is younger than the version
    bool is_sibling = exact && exact != found && dladdr(found, &first) && dladdr(exact, &second) &&
                      first.dli_fbase == second.dli_fbase;
    return is_sibling ? exact : found;
}
#else
#define in_version(found, name, version) (found)
#endif

real_function real_look_up(const char *name, const char *version)
{
    int saved_errno = errno;
    real_function function = (real_function)unavailable;
    void *address = dlsym(RTLD_NEXT, name);
    if (address && version)
        address = in_version(address, name, version);
    if (address)
        memcpy(&function, &address, sizeof(function));
    else
        dlerror(); // or the program would find our failure
    errno = saved_errno;
    return function;
}

real_function real_find(enum real_id id)
{
    real_function function = real_look_up(names[id], version_of(id));
    STORE_RELAXED(&real_table[id], function);
    return function;
}

void real_find_at_load(void)
{
    static const enum real_id wanted[] = {REALS_AT_LOAD(REAL_ID)};
    static _Atomic bool is_due = true; // once only: libc's symbols may lead to the hooks later
    for (size_t i = 0; i < COUNT_OF(wanted) && is_due; i++)
        real_find(wanted[i]);
    is_due = false;
}

void real_find_all(void)
{
    real_find_at_load();
    for (enum real_id id = 0; id < REAL_COUNT; id++)
        real_get(id);
}
