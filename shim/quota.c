// Holds a call to the quota, to the byte.
#include "shim/call.h"
#include "shim/host.h"

// A process that was killed in the middle of a call never gives back what it had set aside.
#define BUSY_PATIENCE_NS NS_PER_S

static _Atomic int64_t busy_since_ns;

static bool has_been_busy_too_long(void)
{
    int64_t now_ns = host_now_ns();
    int64_t since_ns = 0;
    return !atomic_compare_exchange_strong(&busy_since_ns, &since_ns, now_ns) &&
           now_ns - since_ns > BUSY_PATIENCE_NS;
}

// The end of a stream is free, so a download of exactly the quota succeeds.
static bool has_nothing_to_receive(const struct call *call)
{
    int fd = call->transfer->fd;
    int events = call->transfer->direction == DOWN ? kernel_poll_now(fd, POLLRDHUP) : 0;
    return events > 0 && (events & (POLLHUP | POLLRDHUP)) && kernel_unread_bytes(fd) == 0;
}

int quota_admit(struct call *call)
{
    const struct route *route = sock_route(call->sock);
    enum direction direction = call->transfer->direction;
    uint64_t bytes = 1;
    enum quota_answer answer = route_take_quota(route, direction, &bytes, false);
    if (answer == QUOTA_GRANTED)
        route_settle_quota(route, direction, bytes, 0);
    if (answer != QUOTA_SPENT || has_nothing_to_receive(call))
        return 0;
    return call_inspect(call) ? CALL_MISTAKEN : EDQUOT;
}

int quota_apply(struct call *call, struct piece *piece)
{
    const struct transfer *transfer = call->transfer;
    bool stream = sock_is(call->sock, IS_STREAM);
    bool whole = !stream && transfer->direction == UP && !(transfer->traits & OPEN_ENDED);
    uint64_t wanted = piece->count;
    if (transfer->direction == DOWN) {
        // Setting aside more than has come would turn other calls away for nothing.
        int unread = kernel_unread_bytes(transfer->fd);
        wanted = unread >= 0 ? min_u64(wanted, max_i64(unread, 1)) : wanted;
    }
    for (;;) {
        uint64_t bytes = wanted;
        enum quota_answer answer =
            route_take_quota(sock_route(call->sock), transfer->direction, &bytes, whole);
        if (answer == QUOTA_GRANTED) {
            STORE_RELAXED(&busy_since_ns, 0);
            piece->quota = bytes;
            piece->count = stream ? bytes : piece->count;
            return piece->count < transfer->size ? call_inspect(call) : 0;
        }
        if (has_nothing_to_receive(call))
            return 0;
        if (answer == QUOTA_SPENT || has_been_busy_too_long())
            return EDQUOT;
        int error = call_pause(call);
        if (error)
            return error;
    }
}
