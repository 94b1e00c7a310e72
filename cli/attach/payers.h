// Processes that a launcher already limits in the same pool. Their sockets pay only there.
#ifndef CLI_ATTACH_PAYERS_H
#define CLI_ATTACH_PAYERS_H

#include "cli/attach/hooks.h"
#include "core/shared/shared.h"

// `named` is the pool that other jobs may be in, or NULL. Both must last.
void payers_open(const struct hooks *hooks, const struct shared_pool *named);

// Finds out, and tells the kernel.
bool payers_check(pid_t pid);

#endif
