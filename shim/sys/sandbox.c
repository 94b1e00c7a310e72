#include "shim/sys/sandbox.h"

#include <elf.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "core/base/arena.h"
#include "shim/socket/descriptor.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/state/thread.h"
#include "shim/sys/bpf.h"

#define ARCHITECTURE_64_BIT 0x80000000U
#define ARCHITECTURE_LITTLE_ENDIAN 0x40000000U

// Descriptors that are open but unused so far are classified up to here, while that is allowed.
#define DESCRIPTORS_TO_CLASSIFY 1024

// Mapped in case the filter forbids mmap. Only the pages that come to be used cost memory.
#define RESERVE_BYTES (8L << 20)

#ifdef SYS_mmap2
#define SYS_MAP SYS_mmap2
#else
#define SYS_MAP SYS_mmap
#endif

struct filter {
    struct filter *earlier;
    struct bpf_program program; // an empty one allows nothing
    struct bpf_instruction instructions[];
};

// A filter binds only the thread that installs it, but is taken here to bind them all.
static struct filter *_Atomic filters;

// The linker's name for this library's own ELF header.
extern HIDDEN const ElfW(Ehdr) __ehdr_start;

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

static bool allows_mapping(void)
{
    const long map[SYSCALL_ARGUMENTS] = {0, RESERVE_BYTES, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1};
    return sandbox_allows_call(SYS_MAP, map) && sandbox_allows_call(SYS_munmap, map);
}

static bool allows_new_sockets(void)
{
    return sandbox_allows_call(SYS_socket, (const long[SYSCALL_ARGUMENTS]){AF_INET, SOCK_STREAM});
}

long sandbox_install(long number, const long *arguments, bool strict, const void *filter)
{
    // Programs pass NULL to learn what the kernel supports.
    if (!process_is_tracking() || (!strict && !filter) || process_is_borrowed())
        return with_errno(kernel_call_unchecked(number, arguments));

    static struct filter forbids_all;
    size_t size = sizeof(struct filter) + BPF_LENGTH_MAX * sizeof(struct bpf_instruction);
    struct filter *copy = arena_map(size);
    bool could_map = allows_mapping();
    void *reserve = could_map ? arena_map(RESERVE_BYTES) : NULL;
    int sockets = 0;
    for (int fd = 0; fd < DESCRIPTORS_TO_CLASSIFY; fd++)
        sockets += descriptor_socket(fd) != NULL;

    // The refiller would stay outside the sandbox, or be killed by it.
    thread_step_aside();
    long result = kernel_call_unchecked(number, arguments);
    if (result >= 0)
        remember(copy ? copy : &forbids_all, !copy ? NULL : strict ? &bpf_strict_mode : filter);
    else if (copy)
        arena_unmap(copy, size);
    if (could_map && !allows_mapping())
        arena_confine(reserve ? reserve : (void *)&forbids_all, reserve ? RESERVE_BYTES : 0);
    else if (reserve)
        arena_unmap(reserve, RESERVE_BYTES);
    if (!futex_can_sleep())
        process_give_up(sockets > 0 || allows_new_sockets(),
                        "its seccomp sandbox leaves no way to wait");
    thread_resume();
    return with_errno(result);
}
