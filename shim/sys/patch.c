#include "shim/sys/patch.h"

#include <linux/futex.h>
#include <sys/auxv.h>

#include "shim/sys/kernel_call.h"

#define FUTEX_ADD_ZERO FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)

// Has the kernel add 0 to the word, which it can only do on a writable page.
static bool is_writable(uintptr_t *word)
{
    return KERNEL(SYS_futex, word, FUTEX_WAKE_OP_PRIVATE, 0, 0, word, FUTEX_ADD_ZERO) >= 0;
}

bool patch_word(uintptr_t *word, uintptr_t value, int protection)
{
    uintptr_t page_size = getauxval(AT_PAGESZ);
    uintptr_t page = (uintptr_t)word & -page_size;
    bool read_only = !is_writable(word);
    if (read_only && KERNEL(SYS_mprotect, page, page_size, protection | PROT_WRITE) != 0)
        return false;
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    if (read_only)
        KERNEL(SYS_mprotect, page, page_size, protection);
    return true;
}
