// Finds machine code that uses a socket by a system call instruction of its own, as Bun and rustix
// have. It finds a call whose number is a constant, on x86-64 and AArch64.
#ifndef CORE_EXEC_OWN_CALLS_H
#define CORE_EXEC_OWN_CALLS_H

#include <stdbool.h>
#include <stddef.h>

bool code_has_own_socket_calls(const void *code, size_t size);

#endif
