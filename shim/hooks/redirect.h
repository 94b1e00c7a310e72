// Serves a call made through syscall() with the hook for its libc wrapper.
#ifndef SHIM_HOOKS_REDIRECT_H
#define SHIM_HOOKS_REDIRECT_H

#define NOT_REDIRECTED (-2)

// Returns and sets errno as syscall() does, or returns NOT_REDIRECTED.
long redirect_to_wrapper(long number, const long *arguments);

#endif
