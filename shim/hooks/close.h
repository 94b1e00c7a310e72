#ifndef SHIM_HOOKS_CLOSE_H
#define SHIM_HOOKS_CLOSE_H

#include <stdbool.h>

// For close_range, through libc or through syscall().
// It may raise `*first`. False if nothing is left for the real call to do.
bool before_close_range(unsigned *first, unsigned last, unsigned flags);

#endif
