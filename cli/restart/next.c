#include "cli/restart/next.h"

#include <dlfcn.h>

#define NEXT_NAME(name) #name,

static void *_Atomic functions[NEXT_COUNT];

// Another library's constructor may call before this one's has run.
void *next_function(enum next_index index)
{
    static const char *const names[] = {NEXT_NAMES(NEXT_NAME)};
    if (!functions[index])
        functions[index] = dlsym(RTLD_NEXT, names[index]);
    return functions[index];
}

// Later calls may come from a signal handler or a forked child, where dlsym is not safe.
__attribute__((constructor)) static void find_all(void)
{
    for (enum next_index index = 0; index < NEXT_COUNT; index++)
        next_function(index);
}
