#include "cli/relay/trap/filter.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/relay/trap/calls.h"
#include "cli/relay/trap/options.h"
#include "cli/relay/trap/watched_numbers.h"
#include "cli/restart/restart.h"
#include "cli/sys/channel.h"
#include "cli/sys/sockets.h"
#include "core/base/base.h"

#define SOCKET_TYPE_MASK 0xf
#define CODE_MAX 512

// As many as it takes to compare with each in turn before a search is quicker.
#define LEAF_CALLS 4

// Until aim_jumps, a jump's length may be one of these.
#define TO_ALLOW 128
#define TO_KIND 129

struct numbered_call {
    int number;
    enum call_kind kind;
};

struct assembly {
    struct sock_filter code[CODE_MAX];
    unsigned short length;
    bool takes_privileges; // it comes with a no_new_privs that the job did not ask for
};

static void emit(struct assembly *assembly, uint16_t code, uint32_t value, uint8_t skip_if_true,
                 uint8_t skip_if_false)
{
    assembly->code[assembly->length++] =
        (struct sock_filter){code, skip_if_true, skip_if_false, value};
}

static void load(struct assembly *assembly, uint32_t offset)
{
    emit(assembly, BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
}

// Its low half: every architecture above is little-endian.
static void load_argument(struct assembly *assembly, unsigned index)
{
    load(assembly, offsetof(struct seccomp_data, args) + index * sizeof(uint64_t));
}

static void finish(struct assembly *assembly, uint32_t action)
{
    emit(assembly, BPF_RET | BPF_K, action, 0, 0);
}

static void finish_if(struct assembly *assembly, uint16_t test, uint32_t value, uint32_t action)
{
    emit(assembly, BPF_JMP | test | BPF_K, value, 0, 1);
    finish(assembly, action);
}

static void finish_if_below(struct assembly *assembly, uint32_t value, uint32_t action)
{
    emit(assembly, BPF_JMP | BPF_JGE | BPF_K, value, 1, 0);
    finish(assembly, action);
}

static void notify_if_equal(struct assembly *assembly, uint32_t value)
{
    finish_if(assembly, BPF_JEQ, value, SECCOMP_RET_USER_NOTIF);
}

// To where end_if is called.
static unsigned jump_ahead(struct assembly *assembly)
{
    emit(assembly, BPF_JMP | BPF_JA, 0, 0, 0);
    return assembly->length;
}

// What is emitted up to end_if runs only if the loaded word is `value`.
static unsigned begin_if(struct assembly *assembly, uint32_t value)
{
    emit(assembly, BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0);
    return jump_ahead(assembly);
}

static void end_if(struct assembly *assembly, unsigned start)
{
    assembly->code[start - 1].k = assembly->length - start;
}

static void test_socket(struct assembly *assembly)
{
    load_argument(assembly, 0);
    finish_if(assembly, BPF_JEQ, AF_UNIX, SECCOMP_RET_ALLOW);
    finish_if(assembly, BPF_JEQ, AF_NETLINK, SECCOMP_RET_ALLOW);
    emit(assembly, BPF_JMP | BPF_JEQ | BPF_K, AF_INET, 2, 0);
    emit(assembly, BPF_JMP | BPF_JEQ | BPF_K, AF_INET6, 1, 0);
    finish(assembly, SECCOMP_RET_USER_NOTIF);
    load_argument(assembly, 1);
    emit(assembly, BPF_ALU | BPF_AND | BPF_K, SOCKET_TYPE_MASK, 0, 0);
    unsigned stream = begin_if(assembly, SOCK_STREAM);
    load_argument(assembly, 2);
    finish_if(assembly, BPF_JEQ, 0, SECCOMP_RET_ALLOW);
    finish_if(assembly, BPF_JEQ, IPPROTO_TCP, SECCOMP_RET_ALLOW);
    end_if(assembly, stream);
    finish(assembly, SECCOMP_RET_USER_NOTIF);
}

static void test_option(struct assembly *assembly, enum call_kind kind)
{
    load_argument(assembly, 1);
    notify_if_equal(assembly, IPPROTO_TCP);
    notify_if_equal(assembly, IPPROTO_IP);
    notify_if_equal(assembly, IPPROTO_IPV6);
    unsigned general = begin_if(assembly, SOL_SOCKET);
    load_argument(assembly, 2);
    notify_if_equal(assembly, kind == CALL_GETSOCKOPT ? SO_ERROR : SO_LINGER);
    for (const int *name = options_of_real_socket; *name; name++)
        notify_if_equal(assembly, *name);
    end_if(assembly, general);
}

static void notify_if_watched(struct assembly *assembly, unsigned argument)
{
    load_argument(assembly, argument);
    for (int i = 0; i < RANGES; i++) {
        const struct number_range *range = &watched_ranges[i];
        emit(assembly, BPF_JMP | BPF_JGE | BPF_K, range->first, 0, 2);
        emit(assembly, BPF_JMP | BPF_JGE | BPF_K, range->first + range->count, 1, 0);
        finish(assembly, SECCOMP_RET_USER_NOTIF);
    }
}

// Streams have no use for addresses, so a call with one can stop at any number.
static void test_transfer(struct assembly *assembly, enum call_kind kind)
{
    if (kind == CALL_SENDMSG) {
        load_argument(assembly, 3);
        finish_if(assembly, BPF_JEQ, UNSTOPPED_MARK, SECCOMP_RET_ALLOW);
    }
    if (kind == CALL_SENDTO || kind == CALL_SENDMSG) {
        load_argument(assembly, kind == CALL_SENDMSG ? 2 : 3);
        finish_if(assembly, BPF_JSET, MSG_FASTOPEN, SECCOMP_RET_USER_NOTIF);
    }
    if (kind == CALL_SENDTO || kind == CALL_RECVFROM) {
        load_argument(assembly, 4);
        finish_if(assembly, BPF_JGT, 0, SECCOMP_RET_USER_NOTIF);
    }
}

// True if it leaves the rest to the number of the call's descriptor.
static bool test_arguments(struct assembly *assembly, enum call_kind kind)
{
    switch (kind) {
    case CALL_SOCKET:
        test_socket(assembly);
        return false;
    case CALL_SETSOCKOPT:
    case CALL_GETSOCKOPT:
        test_option(assembly, kind);
        break;
    case CALL_SENDTO:
    case CALL_SENDMSG:
    case CALL_RECVFROM:
        test_transfer(assembly, kind);
        return true;
    case CALL_FCNTL:
        load_argument(assembly, 1);
        emit(assembly, BPF_JMP | BPF_JEQ | BPF_K, F_DUPFD, 2, 0);
        emit(assembly, BPF_JMP | BPF_JEQ | BPF_K, F_DUPFD_CLOEXEC, 1, 0);
        finish(assembly, SECCOMP_RET_ALLOW);
        return true;
    case CALL_SPLICE:
        notify_if_watched(assembly, 2);
        return true;
    case CALL_PRCTL:
        load_argument(assembly, 0);
        notify_if_equal(assembly, PR_SET_PDEATHSIG);
        if (assembly->takes_privileges) {
            notify_if_equal(assembly, PR_SET_NO_NEW_PRIVS);
            notify_if_equal(assembly, PR_GET_NO_NEW_PRIVS);
        }
        break;
    case CALL_EXECVE:
    case CALL_EXECVEAT:
    case CALL_LANDLOCK:
        finish(assembly, assembly->takes_privileges ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW);
        return false;
    case CALL_CLOSE:
        load_argument(assembly, 0);
        finish_if_below(assembly, UINT32_MAX, SECCOMP_RET_ALLOW);
        load_argument(assembly, 1);
        notify_if_equal(assembly, CLOSING_MARK);
        break;
    case CALL_EXIT_GROUP:
        load_argument(assembly, 1);
        finish_if(assembly, BPF_JEQ, EXIT_MARK, SECCOMP_RET_ALLOW);
        finish(assembly, SECCOMP_RET_USER_NOTIF);
        return false;
    case CALL_SOCKETCALL:
        load_argument(assembly, 0);
        for (const struct socketcall *call = socketcalls; call->number != 0; call++)
            notify_if_equal(assembly, call->number);
        break;
    default:
        if (kind >= CALL_SEND && kind != CALL_RECVMMSG)
            return true;
        finish(assembly, SECCOMP_RET_USER_NOTIF);
        return false;
    }
    finish(assembly, SECCOMP_RET_ALLOW);
    return false;
}

// The kernel runs the filter once for every call number as it installs it, to cache the verdicts
// that depend on nothing else. A binary search keeps that short.
static void search(struct assembly *assembly, const struct numbered_call *sorted, unsigned count)
{
    if (count <= LEAF_CALLS) {
        for (unsigned i = 0; i < count; i++)
            emit(assembly, BPF_JMP | BPF_JEQ | BPF_K, sorted[i].number,
                 (uint8_t)(TO_KIND + sorted[i].kind), i + 1 == count ? TO_ALLOW : 0);
        return;
    }
    unsigned half = count / 2;
    emit(assembly, BPF_JMP | BPF_JGE | BPF_K, sorted[half].number, 0, 0);
    unsigned fork = assembly->length;
    search(assembly, sorted, half);
    assembly->code[fork - 1].jt = (uint8_t)(assembly->length - fork);
    search(assembly, sorted + half, count - half);
}

static int compare_numbers(const void *left, const void *right)
{
    return ((const struct numbered_call *)left)->number -
           ((const struct numbered_call *)right)->number;
}

// x32 shares its architecture with x86-64, and has a bit of its own in each number.
static void test_architecture(struct assembly *assembly, uint32_t architecture)
{
    struct numbered_call sorted[2 * CALLS_MAX];
    unsigned count = 0;
    for (const struct abi *abi = abis; abi->architecture != 0; abi++) {
        for (const struct call *call = known_calls; call->kind != CALL_UNKNOWN; call++) {
            if (abi->architecture == architecture && call->number[abi->column] != NO_CALL)
                sorted[count++] = (struct numbered_call){call->number[abi->column], call->kind};
        }
    }
    qsort(sorted, count, sizeof *sorted, compare_numbers);
    unsigned start = begin_if(assembly, architecture);
    load(assembly, offsetof(struct seccomp_data, nr));
    search(assembly, sorted, count);
    end_if(assembly, start);
}

// What follows is the verdict for other calls, and then one instruction for each kind.
static void aim_jumps(struct assembly *assembly)
{
    assert(assembly->length + CALL_UNKNOWN <= UINT8_MAX);
    for (unsigned at = 0; at < assembly->length; at++) {
        struct sock_filter *jump = &assembly->code[at];
        unsigned to_end = assembly->length - (at + 1);
        if (jump->jt >= TO_ALLOW)
            jump->jt = (uint8_t)(to_end + jump->jt - TO_ALLOW);
        if (jump->jf >= TO_ALLOW)
            jump->jf = (uint8_t)to_end;
    }
}

// The tests of arguments are shared, because each instruction adds to the start of every command.
// A conditional jump is short, so it leads to a long one.
static void assemble(struct assembly *assembly)
{
    unsigned long_jumps[CALL_UNKNOWN];
    load(assembly, offsetof(struct seccomp_data, arch));
    for (const struct abi *abi = abis; abi->architecture != 0; abi++) {
        if (abi == abis || abi->architecture != abi[-1].architecture)
            test_architecture(assembly, abi->architecture);
    }
    aim_jumps(assembly);
    finish(assembly, SECCOMP_RET_ALLOW);
    for (int kind = 0; kind < CALL_UNKNOWN; kind++)
        long_jumps[kind] = jump_ahead(assembly);
    for (int kind = 0; kind < CALL_UNKNOWN; kind++) {
        unsigned start = assembly->length;
        end_if(assembly, long_jumps[kind]);
        if (!test_arguments(assembly, kind))
            long_jumps[kind] = 0;
        else if (assembly->length > start)
            long_jumps[kind] = jump_ahead(assembly);
    }
    for (int kind = 0; kind < CALL_UNKNOWN; kind++) {
        if (long_jumps[kind] != 0)
            end_if(assembly, long_jumps[kind]);
    }
    notify_if_watched(assembly, 0);
    finish(assembly, SECCOMP_RET_ALLOW);
}

// SPEC_ALLOW leaves the processor's mitigations as they were. WAIT_KILLABLE_RECV is left out: a
// thread that waits under it cannot be frozen, and keeps the machine from suspending.
static int install(bool takes_privileges)
{
    static struct assembly assembly;
    assembly.length = 0;
    assembly.takes_privileges = takes_privileges;
    assemble(&assembly);
    struct sock_fprog *program = &(struct sock_fprog){assembly.length, assembly.code};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW, program);
}

// The kernel asks for no_new_privs only of a process without CAP_SYS_ADMIN.
int filter_install(void)
{
    if (abis[0].architecture == 0) {
        errno = ENOEXEC;
        return -1;
    }
    int listener = install(false);
    if (listener < 0 && errno == EACCES && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        listener = install(true);
    return listener;
}
