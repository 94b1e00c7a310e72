#include "cli/relay/trap/trace.h"

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/relay/trap/abilities.h"
#include "cli/sys/credentials.h"
#include "cli/sys/process.h"
#include "core/base/base.h"

// x86-64 lets a function keep this much under its stack pointer.
#define RED_ZONE_BYTES 128
#define STACK_ALIGNMENT 16
#define PATIENCE_NS 5000000
#define SYSCALL_STOP (SIGTRAP | 0x80)

// The kernel gives a thread's registers in that thread's own layout, which their size tells.
static const struct register_layout {
    size_t size, word_size;
    unsigned argument[4], stack, number;
    unsigned next, withdrawn_number; // only x86 needs these: Arm's kernel steps back by itself
} layouts[] = {
#if defined(__x86_64__) || defined(__i386__)
    {27 * 8, 8, {14, 13, 12, 7}, 19, 10, 16, 15},
    {17 * 4, 4, {0, 1, 2, 3}, 15, 6, 12, 11},
#else
    {34 * 8, 8, {0, 1, 2, 3}, 31, 8, 0, 0},
    {18 * 4, 4, {0, 1, 2, 3}, 13, 7, 0, 0},
#endif
};

static bool trace(int request, pid_t thread, uintptr_t address, uintptr_t data)
{
    return syscall(SYS_ptrace, request, thread, address, data) == 0;
}

bool trace_seize(pid_t thread)
{
    return abilities.may_trace &&
           INSPECTING(thread, trace(PTRACE_SEIZE, thread, 0, PTRACE_O_TRACESYSGOOD));
}

void trace_interrupt(pid_t thread)
{
    trace(PTRACE_INTERRUPT, thread, 0, 0);
}

// No wait tells of a main thread that has ended before the others, or whose number another thread
// has taken by an exec.
static bool is_still_traced(pid_t thread)
{
    return process_state(thread) != 'Z' &&
           (pid_t)process_status_number(thread, "\nTracerPid:", 10) == getpid();
}

// The relay's own wait must still hear of every child, so a SIGCHLD that is taken is sent again.
static bool await_news(pid_t thread, siginfo_t *news)
{
    sigset_t child;
    bool has_taken = false;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    while (waitid(P_PID, (id_t)thread, news, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL) ==
               0 &&
           news->si_pid == 0) {
        if (sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = PATIENCE_NS}) > 0)
            has_taken = true;
        else if (!is_still_traced(thread))
            break;
    }
    if (has_taken)
        kill(getpid(), SIGCHLD);
    return news->si_pid != 0;
}

// A thread that has ended keeps an exec in its process waiting until it is reaped. The end of a
// whole process is left for the relay's own wait.
int trace_await_stop(pid_t thread)
{
    siginfo_t news = {0};
    if (!await_news(thread, &news))
        return -1;
    bool has_stopped = news.si_code == CLD_TRAPPED;
    if (has_stopped || process_of(thread) != thread)
        waitid(P_PID, (id_t)thread, &(siginfo_t){0},
               (has_stopped ? WSTOPPED : WEXITED) | WNOHANG | __WALL);
    if (!has_stopped)
        return -1;
    return news.si_status >> 8 != 0 ? 0 : news.si_status;
}

void trace_detach(pid_t thread, int signal)
{
    trace(PTRACE_DETACH, thread, 0, (uintptr_t)max_i64(signal, 0));
}

uint64_t trace_set_signal_mask(pid_t thread, uint64_t mask)
{
    uint64_t before = 0;
    trace(PTRACE_GETSIGMASK, thread, sizeof before, (uintptr_t)&before);
    trace(PTRACE_SETSIGMASK, thread, sizeof mask, (uintptr_t)&mask);
    return before;
}

bool registers_read(pid_t thread, struct registers *registers)
{
    struct iovec all = {registers->bytes, sizeof registers->bytes};
    if (!trace(PTRACE_GETREGSET, thread, NT_PRSTATUS, (uintptr_t)&all))
        return false;
    registers->layout = all.iov_len == layouts[0].size ? &layouts[0] : &layouts[1];
    return all.iov_len == registers->layout->size;
}

bool registers_write(pid_t thread, const struct registers *registers)
{
    struct iovec all = {(void *)registers->bytes, registers->layout->size};
    return trace(PTRACE_SETREGSET, thread, NT_PRSTATUS, (uintptr_t)&all);
}

// Every architecture of the filter's is little-endian.
static uint64_t get(const struct registers *registers, unsigned index)
{
    uint64_t word = 0;
    size_t size = registers->layout->word_size;
    memcpy(&word, registers->bytes + index * size, size);
    return word;
}

static void set(struct registers *registers, unsigned index, uint64_t word)
{
    size_t size = registers->layout->word_size;
    memcpy(registers->bytes + index * size, &word, size);
}

uint64_t registers_argument(const struct registers *registers, unsigned index)
{
    return get(registers, registers->layout->argument[index]);
}

void registers_set_argument(struct registers *registers, unsigned index, uint64_t value)
{
    set(registers, registers->layout->argument[index], value);
}

uint64_t registers_free_room(const struct registers *registers, size_t size)
{
    uint64_t room = get(registers, registers->layout->stack) - RED_ZONE_BYTES - size;
    return room - room % STACK_ALIGNMENT;
}

// Each of x86's instructions for a system call has two bytes.
void registers_step_back(struct registers *registers)
{
    const struct register_layout *layout = registers->layout;
    if (layout->next == 0)
        return;
    set(registers, layout->next, get(registers, layout->next) - 2);
    set(registers, layout->number, get(registers, layout->withdrawn_number));
    set(registers, layout->withdrawn_number, UINT64_MAX);
}

// Each signal is handed back, and being blocked goes to the queue again.
bool trace_run_call(pid_t thread, struct registers registers, int number,
                    const uint64_t argument[4], int signal)
{
    set(&registers, registers.layout->number, (uint64_t)number);
    for (unsigned i = 0; i < COUNT_OF(registers.layout->argument); i++)
        registers_set_argument(&registers, i, argument[i]);
    if (!registers_write(thread, &registers))
        return false;
    for (int stops = 0; stops < 2; stops += signal == SYSCALL_STOP) {
        if (!trace(PTRACE_SYSCALL, thread, 0, signal == SYSCALL_STOP ? 0 : signal) ||
            (signal = trace_await_stop(thread)) < 0)
            return false;
    }
    return true;
}
