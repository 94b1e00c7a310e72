#include "shim/sys/real.h"

// AddressSanitizer's shared runtime ends a program in which another library comes before it. That
// check is about malloc, which we leave alone. A program's own definition wins over this one.
const char *__asan_default_options(void);
HOOK const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
