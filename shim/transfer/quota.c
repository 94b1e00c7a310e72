// Holds a call to the quota, to the byte.
#include "shim/socket/tls.h"
#include "shim/sys/inspect.h"
#include "shim/transfer/call.h"

// The end of a stream is free, so a download of exactly the quota succeeds.
static bool has_nothing_to_receive(const struct call *call)
{
    int fd = call->transfer->fd;
    return call->transfer->direction == DOWN && kernel_is_drained(fd) &&
           !tls_has_data(call->sock, fd);
}

int quota_admit(struct call *call)
{
    if (!route_quota_is_spent(sock_route(call->sock), call->transfer->direction) ||
        has_nothing_to_receive(call))
        return 0;
    return call_inspect(call) ? CALL_MISTAKEN : EDQUOT;
}

// A send that the kernel blocks keeps its hold meanwhile, so a piece is what the buffer has room
// for.
static uint64_t fit_send_buffer(const struct call *call, uint64_t bytes)
{
    if (bytes <= RECORD_BYTES || !call->blocking || (call->transfer->flags & MSG_ZEROCOPY))
        return bytes;
    int room = kernel_send_room(call->transfer->fd);
    return room < 0 ? bytes : min_u64(bytes, max_i64(room / 2, RECORD_BYTES));
}

int quota_apply(struct call *call, struct permit *permit)
{
    const struct transfer *transfer = call->transfer;
    bool stream = sock_is(call->sock, IS_STREAM);
    bool whole = (!stream || (transfer->traits & INDIVISIBLE)) && transfer_is_sized(transfer);
    uint64_t offered = permit->bytes;
    uint64_t wanted = offered;
    if (transfer->direction == DOWN) {
        // Setting aside more than has come would turn other calls away for nothing.
        int unread = kernel_unread_bytes(transfer->fd);
        int64_t unseen = (int64_t)tls_least_receive(call->sock, transfer->fd);
        wanted = unread >= 0 ? min_u64(wanted, max_i64(unread + unseen, 1)) : wanted;
    } else if (stream && !whole && transfer_is_sized(transfer)) {
        wanted = fit_send_buffer(call, wanted);
    }
    for (;;) {
        enum quota_answer answer =
            route_hold_quota(sock_route(call->sock), transfer->direction, wanted, whole, permit);
        if (answer == QUOTA_GRANTED) {
            if (!stream)
                permit->bytes = offered; // a datagram is never cut
            return permit->bytes < transfer->size ? call_inspect(call) : 0;
        }
        if (has_nothing_to_receive(call))
            return 0;
        if (answer == QUOTA_SPENT)
            return EDQUOT;
        int error = call_pause(call);
        if (error)
            return error;
    }
}
