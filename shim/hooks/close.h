#ifndef SHIM_HOOKS_CLOSE_H
#define SHIM_HOOKS_CLOSE_H

// For close_range, through libc or through syscall().
void before_close_range(unsigned first, unsigned last, unsigned flags);

#endif
