#include "cli/relay/udp/calls.h"

#include <assert.h>
#include <linux/audit.h>

#include "core/base/base.h"

// The most frequent come first, since files pay for each test before theirs.
const struct udp_call udp_calls[] = {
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
};

static_assert(COUNT_OF(udp_calls) == UDP_CALLS, "the count is out of date");

int udp_call_number(const struct udp_call *call, uint32_t architecture, bool narrow)
{
    if (architecture == AUDIT_ARCH_X86_64)
        return call->number[narrow ? COLUMN_X32 : COLUMN_X86_64];
    if (architecture == AUDIT_ARCH_I386)
        return call->number[COLUMN_I386];
    return call->number[narrow ? COLUMN_ARM : COLUMN_AARCH64];
}
