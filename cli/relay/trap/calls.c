#include "cli/relay/trap/calls.h"

#include <assert.h>
#include <linux/audit.h>
#include <linux/net.h>

#include "core/base/base.h"

const struct abi abis[] = {
#if defined(__x86_64__) || defined(__i386__)
    {AUDIT_ARCH_X86_64, false, 0},
    {AUDIT_ARCH_X86_64, true, 1},
    {AUDIT_ARCH_I386, true, 2},
#elif defined(__AARCH64EL__) || defined(__ARMEL__)
    {AUDIT_ARCH_AARCH64, false, 3},
    {AUDIT_ARCH_ARM, true, 4},
#endif
    {0, false, 0},
};

// The columns are x86-64, x32, i386, AArch64 and Arm.
const struct call known_calls[] = {
    {CALL_SOCKET, {41, X32(41), 359, 198, 281}},
    {CALL_BIND, {49, X32(49), 361, 200, 282}},
    {CALL_CONNECT, {42, X32(42), 362, 203, 283}},
    {CALL_ACCEPT, {43, X32(43), NO_CALL, 202, 285}},
    {CALL_ACCEPT4, {288, X32(288), 364, 242, 366}},
    {CALL_GETSOCKNAME, {51, X32(51), 367, 204, 286}},
    {CALL_GETPEERNAME, {52, X32(52), 368, 205, 287}},
    {CALL_SETSOCKOPT, {54, X32(541), 366, 208, 294}},
    {CALL_GETSOCKOPT, {55, X32(542), 365, 209, 295}},
    {CALL_SENDTO, {44, X32(44), 369, 206, 290}},
    {CALL_SENDMSG, {46, X32(518), 370, 211, 296}},
    {CALL_SENDMMSG, {307, X32(538), 345, 269, 374}},
    {CALL_IO_URING_SETUP, {425, X32(425), 425, 425, 425}},
    {CALL_EPOLL_CREATE, {213, X32(213), 254, NO_CALL, 250}},
    {CALL_EPOLL_CREATE1, {291, X32(291), 329, 20, 357}},
    {CALL_PRCTL, {157, X32(157), 172, 167, 172}},
    {CALL_EXECVE, {59, X32(520), 11, 221, 11}},
    {CALL_EXECVEAT, {322, X32(545), 358, 281, 387}},
    {CALL_LANDLOCK, {446, X32(446), 446, 446, 446}},
    {CALL_CLOSE, {3, X32(3), 6, 57, 6}},
    {CALL_EXIT_GROUP, {231, X32(231), 252, 94, 248}},
    {CALL_SET_TID_ADDRESS, {218, NO_CALL, NO_CALL, NO_CALL, NO_CALL}},
    {CALL_SOCKETCALL, {NO_CALL, NO_CALL, 102, NO_CALL, NO_CALL}},
    {CALL_READ, {0, X32(0), 3, 63, 3}},
    {CALL_WRITE, {1, X32(1), 4, 64, 4}},
    {CALL_READV, {19, X32(515), 145, 65, 145}},
    {CALL_WRITEV, {20, X32(516), 146, 66, 146}},
    {CALL_RECVFROM, {45, X32(517), 371, 207, 292}},
    {CALL_RECVMSG, {47, X32(519), 372, 212, 297}},
    {CALL_RECVMMSG, {299, X32(537), 337, 243, 365}},
    {CALL_RECVMMSG, {NO_CALL, NO_CALL, 417, NO_CALL, 417}}, // recvmmsg_time64
    {CALL_SEND, {NO_CALL, NO_CALL, NO_CALL, NO_CALL, 289}},
    {CALL_RECV, {NO_CALL, NO_CALL, NO_CALL, NO_CALL, 291}},
    {CALL_PREADV2, {327, X32(546), 378, 286, 392}},
    {CALL_WRITEV, {328, X32(547), 379, 287, 393}}, // pwritev2
    {CALL_FCNTL, {72, X32(72), 55, 25, 55}},
    {CALL_FCNTL, {NO_CALL, NO_CALL, 221, NO_CALL, 221}}, // fcntl64
    {CALL_DUP, {32, X32(32), 41, 23, 41}},
    {CALL_DUP2, {33, X32(33), 63, NO_CALL, 63}},
    {CALL_DUP2, {292, X32(292), 330, 24, 358}}, // dup3
    {CALL_SENDFILE, {40, X32(40), 187, 71, 187}},
    {CALL_SENDFILE, {NO_CALL, NO_CALL, 239, NO_CALL, 239}}, // sendfile64
    {CALL_SPLICE, {275, X32(275), 313, 76, 340}},
    {CALL_UNKNOWN, {0}},
};

static_assert(COUNT_OF(known_calls) <= CALLS_MAX, "the filter has no room for them");

const struct socketcall socketcalls[] = {
    {SYS_SOCKET, 3, CALL_SOCKET},           {SYS_BIND, 3, CALL_BIND},
    {SYS_CONNECT, 3, CALL_CONNECT},         {SYS_ACCEPT, 3, CALL_ACCEPT},
    {SYS_ACCEPT4, 4, CALL_ACCEPT4},         {SYS_GETSOCKNAME, 3, CALL_GETSOCKNAME},
    {SYS_GETPEERNAME, 3, CALL_GETPEERNAME}, {SYS_SETSOCKOPT, 5, CALL_SETSOCKOPT},
    {SYS_GETSOCKOPT, 5, CALL_GETSOCKOPT},   {SYS_SEND, 4, CALL_SEND},
    {SYS_SENDTO, 6, CALL_SENDTO},           {SYS_SENDMSG, 3, CALL_SENDMSG},
    {SYS_SENDMMSG, 4, CALL_SENDMMSG},       {SYS_RECV, 4, CALL_RECV},
    {SYS_RECVFROM, 6, CALL_RECVFROM},       {SYS_RECVMSG, 3, CALL_RECVMSG},
    {SYS_RECVMMSG, 5, CALL_RECVMMSG},       {0, 0, CALL_UNKNOWN},
};

enum call_kind call_identify(uint32_t architecture, int number, const struct abi **abi)
{
    for (const struct abi *tried = abis; tried->architecture != 0; tried++) {
        for (const struct call *call = known_calls;
             tried->architecture == architecture && call->kind != CALL_UNKNOWN; call++) {
            if (call->number[tried->column] == number) {
                *abi = tried;
                return call->kind;
            }
        }
    }
    return CALL_UNKNOWN;
}

enum call_kind call_identify_socketcall(uint64_t number, unsigned *argument_count)
{
    const struct socketcall *call = socketcalls;
    while (call->number != 0 && call->number != number)
        call++;
    *argument_count = call->argument_count;
    return call->kind;
}

int call_number(const struct abi *abi, enum call_kind kind)
{
    const struct call *call = known_calls;
    while (call->kind != kind)
        call++;
    return call->number[abi->column];
}
