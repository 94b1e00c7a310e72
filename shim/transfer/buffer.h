// The real calls for a transfer whose `data` is one buffer.
#ifndef SHIM_TRANSFER_BUFFER_H
#define SHIM_TRANSFER_BUFFER_H

#include <unistd.h>

#include "shim/sys/real.h"
#include "shim/transfer/transfer.h"

// MSG_TRUNC allows a NULL buffer, on which pointer arithmetic is undefined.
ALWAYS_INLINE void *data_at(const struct transfer *transfer, size_t done)
{
    return (void *)((uintptr_t)transfer->data + done);
}

ALWAYS_INLINE ssize_t move_read(const struct transfer *transfer, size_t done, size_t *count)
{
    return REAL_ALWAYS(read)(transfer->fd, data_at(transfer, done), *count);
}

ALWAYS_INLINE ssize_t move_write(const struct transfer *transfer, size_t done, size_t *count)
{
    return REAL_ALWAYS(write)(transfer->fd, data_at(transfer, done), *count);
}

#endif
