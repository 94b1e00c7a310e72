#include "cli/relay/setid/divert.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "cli/relay/pin.h"
#include "core/base/base.h"

// x86-64 lets a function keep this much under its stack pointer.
#define RED_ZONE_BYTES 128

// The kernel gives a thread's registers in that thread's own layout, which their size tells.
static const struct layout {
    size_t size, word_size;
    unsigned argument[2], stack;
} layouts[] = {
#if defined(__x86_64__) || defined(__i386__)
    {27 * 8, 8, {14, 13}, 19},
    {17 * 4, 4, {0, 1}, 15},
#else
    {34 * 8, 8, {0, 1}, 31},
    {18 * 4, 4, {0, 1}, 13},
#endif
};

// Every architecture of the filter's is little-endian.
static uint64_t word_at(const char *registers, const struct layout *layout, unsigned index)
{
    uint64_t word = 0;
    memcpy(&word, registers + index * layout->word_size, layout->word_size);
    return word;
}

static uint64_t change_register(const struct notification *notification, unsigned index)
{
    _Alignas(8) char registers[512];
    struct iovec all = {registers, sizeof registers};
    if (ptrace(PTRACE_GETREGSET, notification->thread, NT_PRSTATUS, &all) != 0)
        return 0;
    for (const struct layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++) {
        if (all.iov_len != layout->size ||
            word_at(registers, layout, layout->argument[index]) != notification->argument[index])
            continue;
        uint64_t room =
            word_at(registers, layout, layout->stack) - RED_ZONE_BYTES - DIVERT_ROOM_BYTES;
        memcpy(registers + layout->argument[index] * layout->word_size, &room, layout->word_size);
        return ptrace(PTRACE_SETREGSET, notification->thread, NT_PRSTATUS, &all) == 0 ? room : 0;
    }
    return 0;
}

uint64_t divert_exec(const struct notification *notification, unsigned index)
{
    pid_t thread = notification->thread;
    siginfo_t stop = {0};
    // One that has left the call may be where nothing stops it, such as in vfork.
    if (!pin_may_trace() || !notification_is_waiting(notification) ||
        ptrace(PTRACE_SEIZE, thread, 0, 0) != 0)
        return 0;
    // From here on it cannot leave the call without stopping.
    bool is_in_call = notification_is_waiting(notification);
    ptrace(PTRACE_INTERRUPT, thread, 0, 0);
    // An exit is left for the relay's own wait.
    if (waitid(P_PID, (id_t)thread, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) != 0 ||
        stop.si_code != CLD_TRAPPED)
        return 0;
    uint64_t room = is_in_call ? change_register(notification, index) : 0;
    // A stop that is no event of the trace is a signal on its way, which must go on.
    ptrace(PTRACE_DETACH, thread, 0, (long)(stop.si_status >> 8 == 0 ? stop.si_status : 0));
    return room;
}
