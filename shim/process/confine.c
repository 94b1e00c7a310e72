#include "shim/process/confine.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "shim/socket/descriptor.h"
#include "shim/state/lock.h"
#include "shim/state/pools.h"
#include "shim/state/process.h"
#include "shim/state/thread.h"
#include "shim/sys/kernel_call.h"
#include "shim/sys/sandbox.h"

// Descriptors that are open but unused so far are classified up to here, while that is allowed.
#define DESCRIPTORS_TO_CLASSIFY 1024

// Mapped in case the filter forbids mmap. Only the pages that come to be used cost memory.
#define RESERVE_BYTES (8L << 20)

#ifdef SYS_mmap2
#define SYS_MAP SYS_mmap2
#else
#define SYS_MAP SYS_mmap
#endif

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

long confine_install(long number, const long *arguments, bool strict, const void *filter)
{
    // Programs pass NULL to learn what the kernel supports.
    if (!process_is_tracking() || (!strict && !filter) || process_is_vfork_child())
        return with_errno(kernel_call_unchecked(number, arguments));

    if (!process_is_constructed)
        pools_catch_truncation();
    static char no_reserve;
    struct filter *room = sandbox_prepare();
    bool could_map = allows_mapping();
    void *reserve = could_map ? arena_map(RESERVE_BYTES) : NULL;
    int sockets = 0;
    for (int fd = 0; fd < DESCRIPTORS_TO_CLASSIFY; fd++)
        sockets += descriptor_socket(fd) != NULL;

    // The refiller would stay outside the sandbox, or be killed by it.
    thread_step_aside();
    long result = kernel_call_unchecked(number, arguments);
    if (result >= 0)
        sandbox_remember(room, strict ? &bpf_strict_mode : filter);
    else
        sandbox_discard(room);
    if (could_map && !allows_mapping())
        arena_confine(reserve ? reserve : &no_reserve, reserve ? RESERVE_BYTES : 0);
    else
        arena_unmap(reserve, RESERVE_BYTES);
    if (!futex_can_sleep())
        process_give_up(sockets > 0 || allows_new_sockets(),
                        "its seccomp sandbox leaves no way to wait");
    thread_resume();
    return with_errno(result);
}
