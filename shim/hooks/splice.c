// sendfile and splice, which move bytes between two descriptors. The kernel lets at most one of the
// two be a socket, and advances the offsets itself.
#include "shim/sys/real.h"
#include "shim/transfer/transfer.h"

struct splice_call {
    struct transfer transfer;
    int from, to;
    void *from_offset, *to_offset;
    unsigned flags;
};

static ssize_t run(struct splice_call *call, size_t size, transfer_move *move)
{
    bool down = !transfer_is_wanted(call->to, 0) && transfer_is_wanted(call->from, 0);
    call->transfer = (struct transfer){.fd = down ? call->from : call->to,
                                       .direction = down ? DOWN : UP,
                                       .traits = OPEN_ENDED,
                                       .size = size,
                                       .move = move};
    return transfer_run(&call->transfer);
}

static ssize_t move_sendfile(const struct transfer *transfer, size_t done, size_t *count)
{
    const struct splice_call *call = (const struct splice_call *)transfer;
    (void)done;
    return REAL(sendfile)(call->to, call->from, call->from_offset, *count);
}

HOOK ssize_t sendfile(int to, int from, off_t *offset, size_t size)
{
    struct splice_call call = {.from = from, .to = to, .from_offset = offset};
    return run(&call, size, move_sendfile);
}

#ifdef __GLIBC__
static ssize_t move_sendfile64(const struct transfer *transfer, size_t done, size_t *count)
{
    const struct splice_call *call = (const struct splice_call *)transfer;
    (void)done;
    return REAL(sendfile64)(call->to, call->from, call->from_offset, *count);
}

HOOK ssize_t sendfile64(int to, int from, off64_t *offset, size_t size)
{
    struct splice_call call = {.from = from, .to = to, .from_offset = offset};
    return run(&call, size, move_sendfile64);
}
#endif

// Once something has moved, the kernel would not wait for the pipe again.
static ssize_t move_splice(const struct transfer *transfer, size_t done, size_t *count)
{
    const struct splice_call *call = (const struct splice_call *)transfer;
    return REAL(splice)(call->from, call->from_offset, call->to, call->to_offset, *count,
                        call->flags | (done > 0 ? SPLICE_F_NONBLOCK : 0));
}

HOOK ssize_t splice(int from, loff_t *from_offset, int to, loff_t *to_offset, size_t size,
                    unsigned flags)
{
    struct splice_call call = {
        .from = from, .to = to, .from_offset = from_offset, .to_offset = to_offset, .flags = flags};
    return run(&call, size, move_splice);
}
