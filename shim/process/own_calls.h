// Whether the main program uses sockets by system calls of its own, which pass no hook.
#ifndef SHIM_PROCESS_OWN_CALLS_H
#define SHIM_PROCESS_OWN_CALLS_H

#include <link.h>
#include <stdbool.h>

// At load.
bool own_calls_are_in(const struct dl_phdr_info *program);

#endif
