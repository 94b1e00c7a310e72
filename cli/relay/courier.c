#include "cli/relay/courier.h"

#include <elf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "cli/clock.h"
#include "cli/relay/caller.h"
#include "cli/relay/loop.h"
#include "cli/relay/pin.h"
#include "cli/relay/process.h"
#include "cli/stand_in/notice.h"

#if defined(__x86_64__) || defined(__aarch64__)

#define PARCELS 16
#define FAILURES_MAX 100 // in a row; or a thread that cannot send would call for ever
#define KEEP_NS (100 * NS_PER_MS)
#define RED_ZONE_BYTES 128
#define SYSCALL_STOP (SIGTRAP | 0x80)

struct parcel {
    pid_t thread; // or 0
    uint32_t inode;
    int socket;
};

// As it lies on the thread's stack.
struct envelope {
    struct msghdr header;
    union {
        size_t alignment;
        char room[CMSG_SPACE(sizeof(int))];
    } control;
};

static void drop_parcels(void);

static struct parcel parcels[PARCELS];
static struct timer timer = {.ring = drop_parcels};

#ifdef __x86_64__
#define STACK(registers) (registers).rsp

// The thread has stopped just behind its system call. Arm's kernel steps back by itself.
static void step_back(struct user_regs_struct *registers)
{
    registers->rip -= 2;
    registers->rax = registers->orig_rax;
    registers->orig_rax = -1ULL;
}

static void load_call(struct user_regs_struct *registers, long number, int fd, uint64_t pointer)
{
    registers->rax = number;
    registers->rdi = fd;
    registers->rsi = pointer;
    registers->rdx = MSG_DONTWAIT | MSG_NOSIGNAL;
}
#else
#define STACK(registers) (registers).sp

static void step_back(struct user_regs_struct *registers)
{
    (void)registers;
}

static void load_call(struct user_regs_struct *registers, long number, int fd, uint64_t pointer)
{
    registers->regs[8] = number;
    registers->regs[0] = fd;
    registers->regs[1] = pointer;
    registers->regs[2] = MSG_DONTWAIT | MSG_NOSIGNAL;
}
#endif

static bool trace(int request, pid_t thread, uintptr_t address, uintptr_t data)
{
    return syscall(SYS_ptrace, request, thread, address, data) == 0;
}

static bool transfer_registers(int request, pid_t thread, struct user_regs_struct *registers)
{
    struct iovec set = {registers, sizeof *registers};
    return trace(request, thread, NT_PRSTATUS, (uintptr_t)&set);
}

// The signal that it stopped for, 0 for another kind of stop, or -1 if it is gone.
static int await_stop(pid_t thread)
{
    int status;
    if (waitpid(thread, &status, __WALL) != thread || !WIFSTOPPED(status))
        return -1;
    return status >> 16 != 0 ? 0 : WSTOPSIG(status);
}

// Each signal is handed back, and being blocked goes to the queue again.
static bool run_call(pid_t thread, struct user_regs_struct registers, int stop)
{
    if (!transfer_registers(PTRACE_SETREGSET, thread, &registers))
        return false;
    for (int syscall_stops = 0; syscall_stops < 2; syscall_stops += stop == SYSCALL_STOP) {
        if (!trace(PTRACE_SYSCALL, thread, 0, stop == SYSCALL_STOP ? 0 : stop) ||
            (stop = await_stop(thread)) < 0)
            return false;
    }
    return true;
}

static void write_envelope(pid_t thread, uint64_t pointer, int fd)
{
    struct envelope envelope = {
        .header = {.msg_control = &envelope.control, .msg_controllen = sizeof envelope.control}};
    struct cmsghdr *part = CMSG_FIRSTHDR(&envelope.header);
    *part = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    *(int *)CMSG_DATA(part) = fd;
    envelope.header.msg_control = (void *)(pointer + offsetof(struct envelope, control));
    process_vm_writev(thread, &(struct iovec){&envelope, sizeof envelope}, 1,
                      &(struct iovec){(void *)pointer, sizeof envelope}, 1, 0);
}

// `channel` is the thread's number for its end, which it closes afterwards.
static void make_it_send(pid_t thread, int fd, int channel, int stop)
{
    struct user_regs_struct saved;
    uint64_t mask = 0;
    uint64_t all = UINT64_MAX;
    if (!transfer_registers(PTRACE_GETREGSET, thread, &saved))
        return;
    step_back(&saved);
    trace(PTRACE_GETSIGMASK, thread, sizeof mask, (uintptr_t)&mask);
    trace(PTRACE_SETSIGMASK, thread, sizeof all, (uintptr_t)&all);
    uint64_t pointer = (STACK(saved) - RED_ZONE_BYTES - sizeof(struct envelope)) & ~UINT64_C(15);
    write_envelope(thread, pointer, fd);
    struct user_regs_struct sending = saved;
    struct user_regs_struct closing = saved;
    load_call(&sending, SYS_sendmsg, channel, pointer);
    load_call(&closing, SYS_close, channel, 0);
    if (run_call(thread, sending, stop))
        run_call(thread, closing, 0);
    transfer_registers(PTRACE_SETREGSET, thread, &saved);
    trace(PTRACE_SETSIGMASK, thread, sizeof mask, (uintptr_t)&mask);
}

// Once the thread has taken the channel it was still in its call, and being traced it has stayed
// there. False if it cannot be traced.
static bool fetch(const struct notification *notification, int channel)
{
    pid_t thread = notification->thread;
    if (!pin_may_trace() || !trace(PTRACE_SEIZE, thread, 0, PTRACE_O_TRACESYSGOOD))
        return false;
    int number = notification_add_fd(notification, channel);
    trace(PTRACE_INTERRUPT, thread, 0, 0);
    int stop = await_stop(thread);
    if (number >= 0 && stop >= 0)
        make_it_send(thread, (int)notification->argument[0], number, stop);
    trace(PTRACE_DETACH, thread, 0, number < 0 && stop > 0 ? stop : 0);
    return true;
}

static void drop(struct parcel *parcel)
{
    if (parcel->thread != 0)
        close_and_clear(&parcel->socket);
    parcel->thread = 0;
}

static void drop_parcels(void)
{
    for (struct parcel *parcel = parcels; parcel < parcels + PARCELS; parcel++)
        drop(parcel);
}

int courier_collect(const struct notification *notification)
{
    pid_t thread = notification->thread;
    struct parcel *parcel = &parcels[thread % PARCELS];
    if (parcel->thread != thread ||
        parcel->inode != process_socket_inode(thread, (int)notification->argument[0]))
        return -1;
    parcel->thread = 0;
    return parcel->socket;
}

bool courier_send_for(const struct notification *notification)
{
    static struct notice reply;
    static unsigned failures;
    pid_t thread = notification->thread;
    uint32_t inode = process_socket_inode(thread, (int)notification->argument[0]);
    int ends[2];
    if (inode == 0 || failures == FAILURES_MAX || notification->abi->narrow ||
        process_state(caller_process(thread)) != 'Z' ||
        socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    bool is_withdrawn = fetch(notification, ends[1]);
    failures++;
    if (notice_receive(ends[0], &reply) && reply.fd_count == 1) {
        failures = 0;
        struct parcel *parcel = &parcels[thread % PARCELS];
        drop(parcel);
        *parcel = (struct parcel){thread, inode, reply.fds[0]};
        timer_set(&timer, clock_now_ns() + KEEP_NS);
    }
    close(ends[0]);
    close(ends[1]);
    return is_withdrawn;
}

#else

int courier_collect(const struct notification *notification)
{
    (void)notification;
    return -1;
}

bool courier_send_for(const struct notification *notification)
{
    (void)notification;
    return false;
}

#endif
