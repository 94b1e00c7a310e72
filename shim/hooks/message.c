#include "shim/hooks/message.h"

#include <string.h>

#include "shim/socket/tls.h"
#include "shim/sys/real.h"
#include "shim/sys/vector.h"

// The first piece has told the program the type of the records. Without room to tell of another,
// the kernel gives a later piece nothing but data.
static ssize_t receive_more_tls(const struct message_call *call, struct msghdr *piece)
{
    struct msghdr *message = (struct msghdr *)call->transfer.data;
    ssize_t result = call->real(call, piece, call->transfer.flags);
    if (result > 0)
        message->msg_flags |= piece->msg_flags & MSG_EOR;
    return result;
}

// Control messages are sent with the first piece alone. Those received describe the last.
static ssize_t move(const struct transfer *transfer, size_t done, size_t *count)
{
    const struct message_call *call = (const struct message_call *)transfer;
    struct msghdr *message = (struct msghdr *)transfer->data;
    if (*count == transfer->size)
        return call->real(call, message, transfer->flags);

    struct vector_window window;
    vector_cut(&window, message->msg_iov, message->msg_iovlen, done, count);
    struct msghdr piece = done == 0 ? *message : (struct msghdr){0};
    piece.msg_iov = window.entries;
    piece.msg_iovlen = window.length;
    if (transfer->direction == UP)
        return call->real(call, &piece, transfer_piece_flags(transfer, done, *count));
    const struct sock *sock = done > 0 ? descriptor_socket(transfer->fd) : NULL;
    if (sock && sock_is(sock, RECEIVES_TLS))
        return receive_more_tls(call, &piece);

    piece.msg_control = message->msg_control;
    piece.msg_controllen = call->control_room;
    ssize_t result = call->real(call, &piece, transfer->flags);
    if (result >= 0 && done == 0)
        message->msg_namelen = piece.msg_namelen;
    if (result >= 0) {
        message->msg_controllen = piece.msg_controllen;
        message->msg_flags = piece.msg_flags;
    }
    return result;
}

ssize_t message_run(struct message_call *call, struct msghdr *message)
{
    struct transfer *transfer = &call->transfer;
    if (!transfer_is_wanted(transfer->fd, FOR_SOCKETS_ONLY) || !may_read(message) ||
        !vector_measure(message->msg_iov, message->msg_iovlen, &transfer->size)) {
        ssize_t result = call->real(call, message, transfer->flags);
        if (result >= 0)
            message_note_descriptors(message, transfer->direction);
        return result;
    }
    transfer->traits = FOR_SOCKETS_ONLY;
    call->control_room = message->msg_controllen;
    transfer->data = message;
    transfer->move = move;
    if (transfer->direction == UP) {
        transfer->peer = message->msg_name;
        transfer->peer_length = message->msg_namelen;
    }
    ssize_t result;
    if (transfer_try(transfer, &result))
        return result;
    if (transfer->direction == UP && tls_is_control_record(message))
        transfer->traits |= INDIVISIBLE;
    return transfer_general(transfer);
}

// musl's CMSG_NXTHDR compares signed with unsigned.
#pragma GCC diagnostic ignored "-Wsign-compare"

void message_note_descriptors(struct msghdr *message, enum direction direction)
{
    if (direction == UP && message->msg_controllen > 0)
        bypass_note_sharing();
    if (direction == UP || !message->msg_control)
        return;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
            descriptor_received(fd);
        }
    }
}

static ssize_t run(int fd, enum direction direction, const struct msghdr *message, int flags,
                   ssize_t (*real)(const struct message_call *, struct msghdr *, int))
{
    struct message_call call = {{.fd = fd, .flags = flags, .direction = direction}, .real = real};
    return message_run(&call, (struct msghdr *)message);
}

static ssize_t real_sendmsg(const struct message_call *call, struct msghdr *message, int flags)
{
    return REAL(sendmsg)(call->transfer.fd, message, flags);
}

HOOK ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return run(fd, UP, message, flags, real_sendmsg);
}

static ssize_t real_recvmsg(const struct message_call *call, struct msghdr *message, int flags)
{
    return REAL(recvmsg)(call->transfer.fd, message, flags);
}

HOOK ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    return run(fd, DOWN, message, flags, real_recvmsg);
}

#if HAVE_TIME64
static ssize_t real_sendmsg64(const struct message_call *call, struct msghdr *message, int flags)
{
    return REAL(__sendmsg64)(call->transfer.fd, message, flags);
}

HOOK ssize_t __sendmsg64(int fd, const struct msghdr *message, int flags)
{
    return run(fd, UP, message, flags, real_sendmsg64);
}

static ssize_t real_recvmsg64(const struct message_call *call, struct msghdr *message, int flags)
{
    return REAL(__recvmsg64)(call->transfer.fd, message, flags);
}

HOOK ssize_t __recvmsg64(int fd, struct msghdr *message, int flags)
{
    return run(fd, DOWN, message, flags, real_recvmsg64);
}
#endif
