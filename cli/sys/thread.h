// For work that may block, beside an event loop that must not.
#ifndef CLI_SYS_THREAD_H
#define CLI_SYS_THREAD_H

#include <stdbool.h>

// Nobody waits for the thread, and it takes no signal.
bool thread_start_detached(void *(*work)(void *argument), void *argument);

#endif
