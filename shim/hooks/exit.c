// The ways out that run no destructor.
#include <stdlib.h>
#include <unistd.h>

#include "shim/process/life.h"
#include "shim/sys/real.h"

HOOK void _exit(int status)
{
    life_leave();
    REAL(_exit)(status);
    __builtin_unreachable();
}
HOOK_ALIAS(_Exit, _exit);
