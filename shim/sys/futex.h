// Sleeping and waking, by whatever call the program's sandbox leaves.
#ifndef SHIM_SYS_FUTEX_H
#define SHIM_SYS_FUTEX_H

#include <stdbool.h>
#include <stdint.h>

// Sleeps while *word is `expected`, at most until the deadline. True if a signal handler ended it.
bool futex_sleep(_Atomic uint32_t *word, uint32_t expected, int64_t deadline_ns);

// False if the program's sandbox forbids every way to.
bool futex_can_sleep(void);

// Without a deadline. It may return early.
void futex_wait(_Atomic uint32_t *word, uint32_t expected);
void futex_wake(_Atomic uint32_t *word, int sleepers);

#endif
