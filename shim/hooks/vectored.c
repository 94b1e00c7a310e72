// readv and writev, and preadv2 and pwritev2, which work on sockets at offset -1.
#include "shim/sys/real.h"
#include "shim/sys/vector.h"
#include "shim/transfer/transfer.h"

struct vectored_call {
    struct transfer transfer;
    int length;
    int flags; // RWF_*
    ssize_t (*real)(const struct vectored_call *call, const struct iovec *vector, int length);
};

static ssize_t move(const struct transfer *transfer, size_t done, size_t *count)
{
    const struct vectored_call *call = (const struct vectored_call *)transfer;
    if (*count == transfer->size)
        return call->real(call, transfer->data, call->length);
    struct vector_window window;
    vector_cut(&window, transfer->data, (size_t)call->length, done, count);
    return call->real(call, window.entries, window.length);
}

static ssize_t run(int fd, enum direction direction, const struct iovec *vector, int length,
                   int flags,
                   ssize_t (*real)(const struct vectored_call *, const struct iovec *, int))
{
    struct vectored_call call = {
        {.fd = fd, .direction = direction, .data = vector, .move = move}, length, flags, real};
    call.transfer.flags = flags & RWF_NOWAIT ? MSG_DONTWAIT : 0;
    if (!transfer_is_wanted(fd, 0) || !vector_measure(vector, (size_t)length, &call.transfer.size))
        return real(&call, vector, length);
    return transfer_run(&call.transfer);
}

static ssize_t real_readv(const struct vectored_call *call, const struct iovec *vector, int length)
{
    return REAL(readv)(call->transfer.fd, vector, length);
}

HOOK ssize_t readv(int fd, const struct iovec *vector, int length)
{
    return descriptor_is_free(fd) ? REAL(readv)(fd, vector, length)
                                  : run(fd, DOWN, vector, length, 0, real_readv);
}

static ssize_t real_writev(const struct vectored_call *call, const struct iovec *vector, int length)
{
    return REAL(writev)(call->transfer.fd, vector, length);
}

HOOK ssize_t writev(int fd, const struct iovec *vector, int length)
{
    return descriptor_is_free(fd) ? REAL(writev)(fd, vector, length)
                                  : run(fd, UP, vector, length, 0, real_writev);
}

#ifdef __GLIBC__
static ssize_t real_preadv2(const struct vectored_call *call, const struct iovec *vector,
                            int length)
{
    return REAL(preadv64v2)(call->transfer.fd, vector, length, -1, call->flags);
}

HOOK ssize_t preadv64v2(int fd, const struct iovec *vector, int length, off64_t offset, int flags)
{
    return offset != -1 ? REAL(preadv64v2)(fd, vector, length, offset, flags)
                        : run(fd, DOWN, vector, length, flags, real_preadv2);
}

HOOK ssize_t preadv2(int fd, const struct iovec *vector, int length, off_t offset, int flags)
{
    return offset != -1 ? REAL(preadv2)(fd, vector, length, offset, flags)
                        : run(fd, DOWN, vector, length, flags, real_preadv2);
}

static ssize_t real_pwritev2(const struct vectored_call *call, const struct iovec *vector,
                             int length)
{
    return REAL(pwritev64v2)(call->transfer.fd, vector, length, -1, call->flags);
}

HOOK ssize_t pwritev64v2(int fd, const struct iovec *vector, int length, off64_t offset, int flags)
{
    return offset != -1 ? REAL(pwritev64v2)(fd, vector, length, offset, flags)
                        : run(fd, UP, vector, length, flags, real_pwritev2);
}

HOOK ssize_t pwritev2(int fd, const struct iovec *vector, int length, off_t offset, int flags)
{
    return offset != -1 ? REAL(pwritev2)(fd, vector, length, offset, flags)
                        : run(fd, UP, vector, length, flags, real_pwritev2);
}
#endif
