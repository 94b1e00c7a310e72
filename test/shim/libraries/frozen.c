// Stops the program's clocks, as libfaketime can.
#include <time.h>

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
    *now = (struct timespec){.tv_sec = clock == CLOCK_REALTIME ? 1600000000 : 1000};
    return 0;
}
