#include "shim/sandbox.h"

#include <elf.h>
#include <link.h>
#include <string.h>

#include "core/arena.h"
#include "shim/bpf.h"
#include "shim/descriptor.h"
#include "shim/host.h"
#include "shim/process.h"
#include "shim/thread.h"

#define ARCHITECTURE_64_BIT 0x80000000U
#define ARCHITECTURE_LITTLE_ENDIAN 0x40000000U

// Descriptors that are open but unused so far are classified up to here, while that is allowed.
#define DESCRIPTORS_TO_CLASSIFY 1024

struct filter {
    struct filter *earlier;
    struct bpf_program program; // empty for strict mode, so it allows nothing
    struct bpf_instruction instructions[BPF_LENGTH_MAX];
};

// A filter binds only the thread that installs it, but is taken here to bind them all.
static struct filter *_Atomic filters;

// The linker's name for this library's own ELF header.
extern __attribute__((visibility("hidden"))) const ElfW(Ehdr) __ehdr_start;

static uint32_t architecture(void)
{
    return __ehdr_start.e_machine | (sizeof(long) == 8 ? ARCHITECTURE_64_BIT : 0) |
           (__ehdr_start.e_ident[EI_DATA] == ELFDATA2LSB ? ARCHITECTURE_LITTLE_ENDIAN : 0);
}

bool sandbox_allows_call(long number, const long *arguments)
{
    const struct filter *filter = atomic_load_explicit(&filters, memory_order_acquire);
    if (LIKELY(!filter))
        return true;
    struct bpf_call call = {.number = (int32_t)number, .architecture = architecture()};
    for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
        call.arguments[i] = (unsigned long)arguments[i];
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

static void remember(struct filter *copy, const struct bpf_program *program)
{
    copy->program = (struct bpf_program){program ? program->length : 0, copy->instructions};
    if (program)
        memcpy(copy->instructions, program->instructions,
               program->length * sizeof(*copy->instructions));
    copy->earlier = LOAD_RELAXED(&filters);
    while (!atomic_compare_exchange_weak_explicit(&filters, &copy->earlier, copy,
                                                  memory_order_release, memory_order_relaxed))
        ;
}

long sandbox_install(long number, const long *arguments, bool strict, const void *filter)
{
    // Programs pass NULL to learn what the kernel supports.
    if (!process_is_tracking() || (!strict && !filter) || process_is_borrowed())
        return with_errno(kernel_call_unchecked(number, arguments));

    static struct filter forbids_all;
    struct filter *copy = arena_map(sizeof(*copy));
    int sockets = 0;
    for (int fd = 0; fd < DESCRIPTORS_TO_CLASSIFY; fd++)
        sockets += descriptor_socket(fd) != NULL;

    // The refiller would stay outside the sandbox, or be killed by it.
    thread_step_aside();
    long result = kernel_call_unchecked(number, arguments);
    if (result >= 0) {
        remember(copy ? copy : &forbids_all, copy && !strict ? filter : NULL);
        if (!host_can_sleep())
            process_give_up(sockets > 0, "its seccomp sandbox leaves no way to wait");
    } else if (copy) {
        arena_unmap(copy, sizeof(*copy));
    }
    thread_resume();
    return with_errno(result);
}
