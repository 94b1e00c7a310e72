// The calls that move one buffer: read, write, recv, recvfrom, send and sendto.
#include "shim/sys/real.h"
#include "shim/transfer/buffer.h"
#include "shim/transfer/transfer.h"

// Kept out of line so that a call on a file needs no stack frame.
#define SOCKET_PATH __attribute__((noinline)) static

SOCKET_PATH ssize_t read_socket(int fd, void *buffer, size_t size)
{
    return transfer_run_plain((struct transfer){
        .fd = fd, .direction = DOWN, .size = size, .data = buffer, .move = move_read});
}

HOOK ssize_t read(int fd, void *buffer, size_t size)
{
    return descriptor_is_free(fd) ? REAL_ALWAYS(read)(fd, buffer, size)
                                  : read_socket(fd, buffer, size);
}

SOCKET_PATH ssize_t write_socket(int fd, const void *buffer, size_t size)
{
    return transfer_run_plain((struct transfer){.fd = fd,
                                                .direction = UP,
                                                .traits = PLAIN_WRITE,
                                                .size = size,
                                                .data = buffer,
                                                .move = move_write});
}

HOOK ssize_t write(int fd, const void *buffer, size_t size)
{
    return descriptor_is_free(fd) ? REAL_ALWAYS(write)(fd, buffer, size)
                                  : write_socket(fd, buffer, size);
}

// The fields that the four calls below have in common. A function would cost the fast path a copy.
#define DESCRIBE(way, mover)                                                                       \
    .fd = fd, .flags = flags, .direction = (way), .traits = FOR_SOCKETS_ONLY, .size = size,        \
    .data = buffer, .move = (mover)

ALWAYS_INLINE ssize_t move_recv(const struct transfer *transfer, size_t done, size_t *count)
{
    return REAL(recv)(transfer->fd, data_at(transfer, done), *count, transfer->flags);
}

HOOK ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    return transfer_run_plain((struct transfer){DESCRIBE(DOWN, move_recv)});
}

struct recvfrom_call {
    struct transfer transfer;
    struct sockaddr *sender;
    socklen_t *length;
};

ALWAYS_INLINE ssize_t move_recvfrom(const struct transfer *transfer, size_t done, size_t *count)
{
    const struct recvfrom_call *call = (const struct recvfrom_call *)transfer;
    return REAL(recvfrom)(transfer->fd, data_at(transfer, done), *count, transfer->flags,
                          call->sender, call->length);
}

HOOK ssize_t recvfrom(int fd, void *buffer, size_t size, int flags, ADDRESS_OUT sender,
                      socklen_t *length)
{
    struct recvfrom_call call = {{DESCRIBE(DOWN, move_recvfrom)}, ADDRESS(sender), length};
    return transfer_run(&call.transfer);
}

ALWAYS_INLINE ssize_t move_send(const struct transfer *transfer, size_t done, size_t *count)
{
    return REAL(send)(transfer->fd, data_at(transfer, done), *count,
                      transfer_piece_flags(transfer, done, *count));
}

HOOK ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
    return transfer_run_plain((struct transfer){DESCRIBE(UP, move_send)});
}

ALWAYS_INLINE ssize_t move_sendto(const struct transfer *transfer, size_t done, size_t *count)
{
    return REAL(sendto)(transfer->fd, data_at(transfer, done), *count,
                        transfer_piece_flags(transfer, done, *count), transfer->peer,
                        transfer->peer_length);
}

HOOK ssize_t sendto(int fd, const void *buffer, size_t size, int flags, ADDRESS_IN peer,
                    socklen_t length)
{
    return transfer_run_plain(
        (struct transfer){DESCRIBE(UP, move_sendto), .peer = ADDRESS(peer), .peer_length = length});
}

#ifdef __GLIBC__
HOOK_ALIAS(__read, read);
HOOK_ALIAS(__write, write);
HOOK_ALIAS(__send, send);
#endif
