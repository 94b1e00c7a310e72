#include "shim/sys/sandbox.h"

#include <elf.h>
#include <link.h>
#include <linux/audit.h>
#include <string.h>

#include "core/base/arena.h"
#include "core/base/base.h"
#include "shim/sys/bpf.h"
#include "shim/sys/kernel_call.h"

struct filter {
    struct filter *earlier;
    struct sock_fprog program; // an empty one allows nothing
    struct sock_filter instructions[];
};

#define FILTER_BYTES (sizeof(struct filter) + BPF_MAXINSNS * sizeof(struct sock_filter))

// A filter binds only the thread that installs it, but is taken here to bind them all.
static struct filter *_Atomic filters;

static uint32_t architecture(void)
{
    return __ehdr_start.e_machine | (sizeof(long) == 8 ? __AUDIT_ARCH_64BIT : 0) |
           (__ehdr_start.e_ident[EI_DATA] == ELFDATA2LSB ? __AUDIT_ARCH_LE : 0);
}

bool sandbox_allows_call(long number, const long *arguments)
{
    const struct filter *filter = atomic_load_explicit(&filters, memory_order_acquire);
    if (LIKELY(!filter))
        return true;
    struct seccomp_data call = {.nr = (int32_t)number, .arch = architecture()};
    for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
        call.args[i] = (unsigned long)arguments[i];
    for (; filter; filter = filter->earlier) {
        if (!bpf_allows(&filter->program, &call))
            return false;
    }
    return true;
}

bool sandbox_allows(enum sandbox_call call)
{
    if (call != CALL_GETSOCKOPT)
        return !LOAD_RELAXED(&filters);
    const long arguments[SYSCALL_ARGUMENTS] = {3, SOL_SOCKET, SO_ERROR};
    return sandbox_allows_call(SYS_getsockopt, arguments);
}

struct filter *sandbox_prepare(void)
{
    return arena_map(FILTER_BYTES);
}

void sandbox_discard(struct filter *room)
{
    arena_unmap(room, FILTER_BYTES);
}

void sandbox_remember(struct filter *room, const struct sock_fprog *program)
{
    static struct filter forbids_all;
    struct filter *copy = room ? room : &forbids_all;
    copy->program = (struct sock_fprog){room ? program->len : 0, copy->instructions};
    if (room)
        memcpy(copy->instructions, program->filter, program->len * sizeof(*copy->instructions));
    copy->earlier = LOAD_RELAXED(&filters);
    while (!atomic_compare_exchange_weak_explicit(&filters, &copy->earlier, copy,
                                                  memory_order_release, memory_order_relaxed))
        ;
}
