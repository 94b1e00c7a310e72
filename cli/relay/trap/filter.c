#include "cli/relay/trap/filter.h"

#include <assert.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>

#include "cli/relay/trap/calls.h"
#include "cli/relay/trap/options.h"
#include "cli/relay/trap/watched_numbers.h"
#include "cli/restart/restart.h"
#include "cli/sys/sockets.h"
#include "core/base/base.h"
#include "core/os/message.h"

#define SOCKET_TYPE_MASK 0xf

// As many as it takes to compare with each in turn before a search is quicker.
#define LEAF_CALLS 6

// Where a jump leads. They stand in this order, since no jump goes backwards.
enum label {
    NEXT,
    TEST_SOCKET,
    TEST_IP_SOCKET,
    TEST_SETSOCKOPT,
    TEST_GETSOCKOPT,
    TEST_OPTION_LEVEL,
    TEST_OPTION_NAME,
    TEST_PRCTL,
    TEST_CLOSE,
    TEST_EXIT,
    TEST_SOCKETCALL,
    TEST_FCNTL,
    TEST_SENDMSG,
    TEST_SENDTO,
    TEST_ADDRESS,
    TEST_SPLICE,
    TEST_DESCRIPTOR,
    ALLOW,
    NOTIFY,
    NOTIFY_IF_UNPRIVILEGED, // see struct step_filter
    FIRST_UNNAMED,
};

struct numbered_call {
    uint32_t number;
    enum label test;
};

// Until aim_jumps, a jump holds labels in place of lengths.
struct assembly {
    struct sock_filter code[FILTER_LENGTH_MAX];
    unsigned short length;
    uint8_t position[UINT8_MAX];
    uint8_t label_count;
};

static void emit(struct assembly *assembly, struct sock_filter instruction)
{
    assert(assembly->length < FILTER_LENGTH_MAX);
    assembly->code[assembly->length++] = instruction;
}

static void place(struct assembly *assembly, enum label label)
{
    assembly->position[label] = (uint8_t)assembly->length;
}

static void load(struct assembly *assembly, uint32_t offset)
{
    emit(assembly, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset));
}

// Its low half: every architecture of the table is little-endian.
static void load_argument(struct assembly *assembly, unsigned index)
{
    load(assembly, offsetof(struct seccomp_data, args) + index * sizeof(uint64_t));
}

static void keep_bits(struct assembly *assembly, uint32_t bits)
{
    emit(assembly, (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits));
}

static void branch(struct assembly *assembly, uint16_t test, uint32_t value, enum label if_so,
                   enum label otherwise)
{
    emit(assembly, (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, value, if_so, otherwise));
}

static void if_equal(struct assembly *assembly, uint32_t value, enum label if_so,
                     enum label otherwise)
{
    branch(assembly, BPF_JEQ, value, if_so, otherwise);
}

static void begin_test(struct assembly *assembly, enum label label, unsigned argument)
{
    place(assembly, label);
    load_argument(assembly, argument);
}

static void test_socket(struct assembly *assembly)
{
    begin_test(assembly, TEST_SOCKET, 0);
    if_equal(assembly, AF_UNIX, ALLOW, NEXT);
    if_equal(assembly, AF_NETLINK, ALLOW, NEXT);
    if_equal(assembly, AF_INET, TEST_IP_SOCKET, NEXT);
    if_equal(assembly, AF_INET6, NEXT, NOTIFY);
    begin_test(assembly, TEST_IP_SOCKET, 1);
    keep_bits(assembly, SOCKET_TYPE_MASK);
    if_equal(assembly, SOCK_STREAM, NEXT, NOTIFY);
    load_argument(assembly, 2);
    if_equal(assembly, 0, ALLOW, NEXT);
    if_equal(assembly, IPPROTO_TCP, ALLOW, NOTIFY);
}

static void test_option_call(struct assembly *assembly, enum label label, int only_here)
{
    begin_test(assembly, label, 1);
    if_equal(assembly, SOL_SOCKET, NEXT, TEST_OPTION_LEVEL);
    load_argument(assembly, 2);
    if_equal(assembly, only_here, NOTIFY, TEST_OPTION_NAME);
}

static void test_options(struct assembly *assembly)
{
    test_option_call(assembly, TEST_SETSOCKOPT, SO_LINGER);
    test_option_call(assembly, TEST_GETSOCKOPT, SO_ERROR);
    place(assembly, TEST_OPTION_LEVEL);
    if_equal(assembly, IPPROTO_TCP, NOTIFY, NEXT);
    if_equal(assembly, IPPROTO_IP, NOTIFY, NEXT);
    if_equal(assembly, IPPROTO_IPV6, NOTIFY, ALLOW);
    place(assembly, TEST_OPTION_NAME);
    for (const int *name = options_of_real_socket; *name; name++)
        if_equal(assembly, *name, NOTIFY, name[1] ? NEXT : ALLOW);
}

static void test_process_calls(struct assembly *assembly)
{
    begin_test(assembly, TEST_PRCTL, 0);
    if_equal(assembly, PR_SET_NO_NEW_PRIVS, NOTIFY_IF_UNPRIVILEGED, NEXT);
    if_equal(assembly, PR_GET_NO_NEW_PRIVS, NOTIFY_IF_UNPRIVILEGED, NEXT);
    if_equal(assembly, PR_SET_PDEATHSIG, NOTIFY, ALLOW);
    begin_test(assembly, TEST_CLOSE, 0);
    if_equal(assembly, UINT32_MAX, NEXT, ALLOW);
    load_argument(assembly, 1);
    if_equal(assembly, CLOSING_MARK, NOTIFY, ALLOW);
    begin_test(assembly, TEST_EXIT, 1);
    if_equal(assembly, EXIT_MARK, ALLOW, NOTIFY);
}

static void test_socketcall(struct assembly *assembly)
{
    begin_test(assembly, TEST_SOCKETCALL, 0);
    for (const struct socketcall *call = socketcalls; call->number != 0; call++)
        if_equal(assembly, call->number, NOTIFY, call[1].number != 0 ? NEXT : ALLOW);
}

static void notify_if_watched(struct assembly *assembly, enum label otherwise)
{
    for (int i = 0; i < RANGES; i++) {
        const struct number_range *range = &watched_ranges[i];
        enum label outside = i + 1 < RANGES ? assembly->label_count++ : otherwise;
        branch(assembly, BPF_JGE, range->first, NEXT, outside);
        branch(assembly, BPF_JGE, range->first + range->count, outside, NOTIFY);
        if (outside != otherwise)
            place(assembly, outside);
    }
}

// Streams have no use for addresses, so a call with one can stop at any number.
static void test_transfers(struct assembly *assembly)
{
    begin_test(assembly, TEST_FCNTL, 1);
    if_equal(assembly, F_DUPFD, TEST_DESCRIPTOR, NEXT);
    if_equal(assembly, F_DUPFD_CLOEXEC, TEST_DESCRIPTOR, ALLOW);
    begin_test(assembly, TEST_SENDMSG, 3);
    if_equal(assembly, UNSTOPPED_MARK, ALLOW, NEXT);
    load_argument(assembly, 2);
    branch(assembly, BPF_JSET, MSG_FASTOPEN, NOTIFY, TEST_DESCRIPTOR);
    begin_test(assembly, TEST_SENDTO, 3);
    branch(assembly, BPF_JSET, MSG_FASTOPEN, NOTIFY, NEXT);
    begin_test(assembly, TEST_ADDRESS, 4);
    if_equal(assembly, 0, TEST_DESCRIPTOR, NOTIFY);
    begin_test(assembly, TEST_SPLICE, 2);
    notify_if_watched(assembly, TEST_DESCRIPTOR);
    begin_test(assembly, TEST_DESCRIPTOR, 0);
    notify_if_watched(assembly, ALLOW);
}

static enum label test_of(enum call_kind kind)
{
    static const enum label tests[CALL_UNKNOWN] = {
        [CALL_SOCKET] = TEST_SOCKET,
        [CALL_SETSOCKOPT] = TEST_SETSOCKOPT,
        [CALL_GETSOCKOPT] = TEST_GETSOCKOPT,
        [CALL_SENDTO] = TEST_SENDTO,
        [CALL_SENDMSG] = TEST_SENDMSG,
        [CALL_PRCTL] = TEST_PRCTL,
        [CALL_EXECVE] = NOTIFY_IF_UNPRIVILEGED,
        [CALL_EXECVEAT] = NOTIFY_IF_UNPRIVILEGED,
        [CALL_LANDLOCK] = NOTIFY_IF_UNPRIVILEGED,
        [CALL_CLOSE] = TEST_CLOSE,
        [CALL_EXIT_GROUP] = TEST_EXIT,
        [CALL_SOCKETCALL] = TEST_SOCKETCALL,
        [CALL_RECVFROM] = TEST_ADDRESS,
        [CALL_RECVMMSG] = NOTIFY,
        [CALL_FCNTL] = TEST_FCNTL,
        [CALL_SPLICE] = TEST_SPLICE,
    };
    if (tests[kind] != NEXT)
        return tests[kind];
    return kind >= CALL_SEND ? TEST_DESCRIPTOR : NOTIFY;
}

// The kernel runs the filter once for every call number as it installs it, to cache the verdicts
// that depend on nothing else. A binary search keeps that short.
static void search(struct assembly *assembly, const struct numbered_call *sorted, unsigned count)
{
    if (count <= LEAF_CALLS) {
        for (unsigned i = 0; i < count; i++)
            if_equal(assembly, sorted[i].number, sorted[i].test, i + 1 < count ? NEXT : ALLOW);
        return;
    }
    unsigned half = count / 2;
    enum label upper = assembly->label_count++;
    branch(assembly, BPF_JGE, sorted[half].number, upper, NEXT);
    search(assembly, sorted, half);
    place(assembly, upper);
    search(assembly, sorted + half, count - half);
}

// Returns the new count, which is the same for a number that is there already.
static unsigned insert(struct numbered_call *sorted, unsigned count, struct numbered_call call)
{
    unsigned at = 0;
    while (at < count && sorted[at].number < call.number)
        at++;
    if (at < count && sorted[at].number == call.number)
        return count;
    memmove(sorted + at + 1, sorted + at, (count - at) * sizeof *sorted);
    sorted[at] = call;
    return count + 1;
}

// x32 shares its architecture with x86-64, and most of its numbers but for one bit. A number that
// only one of them has stops for both, and the relay lets it proceed.
static void test_architecture(struct assembly *assembly, uint32_t architecture)
{
    struct numbered_call sorted[2 * CALLS_MAX];
    unsigned count = 0;
    for (const struct abi *abi = abis; abi->architecture != 0; abi++) {
        for (const struct call *call = known_calls; call->kind != CALL_UNKNOWN; call++) {
            int number = call->number[abi->column];
            enum label test = test_of(call->kind);
            if (abi->architecture == architecture && number != NO_CALL)
                count = insert(sorted, count, (struct numbered_call){number & ~X32(0), test});
        }
    }
    enum label other = assembly->label_count++;
    if_equal(assembly, architecture, NEXT, other);
    load(assembly, offsetof(struct seccomp_data, nr));
    keep_bits(assembly, ~X32(0));
    search(assembly, sorted, count);
    place(assembly, other);
}

static uint8_t distance(const struct assembly *assembly, unsigned from, enum label label)
{
    return label == NEXT ? 0 : (uint8_t)(assembly->position[label] - (from + 1));
}

static void aim_jumps(struct assembly *assembly)
{
    for (unsigned at = 0; at < assembly->length; at++) {
        struct sock_filter *jump = &assembly->code[at];
        jump->jt = distance(assembly, at, jump->jt);
        jump->jf = distance(assembly, at, jump->jf);
    }
}

static void finish(struct assembly *assembly, uint32_t action)
{
    emit(assembly, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action));
}

static void assemble(struct assembly *assembly)
{
    assembly->label_count = FIRST_UNNAMED;
    load(assembly, offsetof(struct seccomp_data, arch));
    for (const struct abi *abi = abis; abi->architecture != 0; abi++) {
        if (abi == abis || abi->architecture != abi[-1].architecture)
            test_architecture(assembly, abi->architecture);
    }
    finish(assembly, SECCOMP_RET_ALLOW);
    test_socket(assembly);
    test_options(assembly);
    test_process_calls(assembly);
    test_socketcall(assembly);
    test_transfers(assembly);
    place(assembly, ALLOW);
    finish(assembly, SECCOMP_RET_ALLOW);
    place(assembly, NOTIFY);
    finish(assembly, SECCOMP_RET_USER_NOTIF);
    place(assembly, NOTIFY_IF_UNPRIVILEGED);
    finish(assembly, SECCOMP_RET_USER_NOTIF);
    aim_jumps(assembly);
}

void filter_write(struct step_filter *filter)
{
    static struct assembly assembly;
    if (assembly.length == 0)
        assemble(&assembly);
    filter->length = assembly.length;
    memcpy(filter->code, assembly.code, sizeof filter->code);
}
