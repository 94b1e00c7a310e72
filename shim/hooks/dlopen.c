// dlopen, for the sake of RTLD_DEEPBIND.
#include <dlfcn.h>

#include "shim/process/deepbind.h"
#include "shim/sys/real.h"

// The real one searches by the paths of whoever called it, so the hook must jump to it and leave no
// frame. On these architectures the compiler can.
#if defined(__GLIBC__) && (defined(__x86_64__) || defined(__i386__) || defined(__aarch64__))

#if __has_attribute(musttail)
#define JUMPING
#define JUMP __attribute__((musttail)) return
#else
#define JUMPING __attribute__((optimize("O2"), no_sanitize_address, no_sanitize_thread))
#define JUMP return
#endif

HOOK JUMPING void *dlopen(const char *file, int flags)
{
    if (flags & RTLD_DEEPBIND)
        deepbind_prepare();
    __typeof__(&dlopen) real = REAL(dlopen);
    JUMP real(file, flags);
}

// There the hook has a version, to leave out that of glibc 2.0. libc has this one as well.
#ifdef __i386__
HOOK __attribute__((alias("dlopen"), nothrow)) void *old_dlopen(const char *file, int flags);
__asm__(".symver old_dlopen, dlopen@GLIBC_2.34");
#endif

#endif
