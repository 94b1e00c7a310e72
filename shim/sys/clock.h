// The shim's clocks.
#ifndef SHIM_SYS_CLOCK_H
#define SHIM_SYS_CLOCK_H

#include <stdint.h>

// The kernel's monotonic clock, whatever libfaketime and its kind tell the program.
int64_t clock_now_ns(void);

// The time of day as the program sees it.
int64_t clock_wall_ns(void);

// At load: finds out whether libc's quick clock can be trusted. Until then the kernel is asked.
void clock_examine(void);

#endif
