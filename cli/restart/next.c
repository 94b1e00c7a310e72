#include "cli/restart/next.h"

#include <dlfcn.h>
#include <unistd.h>

#include "core/os/trap.h"

#define NEXT_NAME(name) #name,

static void *_Atomic functions[NEXT_COUNT];

// Another library's constructor may call before this one's has run.
void *next_function(enum next_index index)
{
    static const char *const names[] = {NEXT_NAMES(NEXT_NAME) LATE_NAMES(NEXT_NAME)};
    if (!functions[index])
        functions[index] = dlsym(RTLD_NEXT, names[index]);
    return functions[index];
}

bool next_is_found(void)
{
    return functions[NEXT_syscall] && functions[NEXT_close];
}

long next_syscall(long number, const long arguments[SYSCALL_ARGUMENTS])
{
#if HAS_TRAP
    if (!next_is_found())
        return with_errno(trap(number, arguments));
#endif
    return NEXT(syscall)(number, arguments[0], arguments[1], arguments[2], arguments[3],
                         arguments[4], arguments[5]);
}

// Later calls may come from a signal handler or a forked child, where dlsym is not safe.
__attribute__((constructor)) static void find_all(void)
{
    for (enum next_index index = 0; index < NEXT_getaddrinfo; index++)
        next_function(index);
}
