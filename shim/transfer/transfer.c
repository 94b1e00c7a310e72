// The general path: a call becomes one or more pieces.
#include "shim/transfer/transfer.h"

#include <pthread.h>

#include "core/os/auto_watch.h"
#include "shim/ready/spin.h"
#include "shim/ready/waiter.h"
#include "shim/ready/watch.h"
#include "shim/socket/attempt.h"
#include "shim/socket/fitting.h"
#include "shim/socket/peer.h"
#include "shim/state/process.h"
#include "shim/sys/inspect.h"
#include "shim/sys/real.h"
#include "shim/sys/sandbox.h"
#include "shim/transfer/buffer.h"
#include "shim/transfer/call.h"

// Besides 0 and error numbers: the call has nothing more to receive.
#define END_OF_STREAM (-2)

static ssize_t move_whole(const struct transfer *transfer)
{
    size_t count = transfer->size;
    return transfer->move(transfer, 0, &count);
}

static void count_down(_Atomic uint32_t *bytes, size_t used)
{
    uint32_t before = LOAD_RELAXED(bytes);
    if (before > 0)
        STORE_RELAXED(bytes, before - (uint32_t)min_u64(before, used));
}

// Waits, as the real call would, until there is something to receive, and aims at its sender.
static int await_data(struct call *call)
{
    // A peek fails on a TLS record that is not data, and hides the bytes from splice before 5.16.
    if (sock_is(call->sock, RECEIVES_TLS))
        return call_await_readable(call);
    struct sockaddr_storage sender;
    socklen_t length = sizeof(sender);
    char byte;
    int flags = MSG_PEEK | (call->transfer->flags & MSG_DONTWAIT);
    ssize_t result =
        REAL(recvfrom)(call->transfer->fd, &byte, 1, flags, (struct sockaddr *)&sender, &length);
    if (result < 0)
        return errno == ENOTSOCK && call_inspect(call) ? CALL_MISTAKEN : errno;
    if (sock_is(call->sock, IS_STREAM))
        return result == 0 ? END_OF_STREAM : 0;
    peer_hear_names(call->sock, call->transfer->fd);
    int error = 0;
    while (!error && !peer_aim_down(call->sock, (struct sockaddr *)&sender, length))
        error = call_pause(call);
    return error;
}

// A receive that has begun stops there. A new one would skip the urgent byte.
static bool is_at_urgent_mark(int fd)
{
    int at_mark = 0;
    return KERNEL(SYS_ioctl, fd, SIOCATMARK, &at_mark) == 0 && at_mark;
}

static int prepare(struct call *call, size_t remaining, struct permit *permit)
{
    const struct transfer *transfer = call->transfer;
    const struct route *route = sock_route(call->sock);
    bool varies = peer_varies(call->sock);
    bool down = transfer->direction == DOWN;
    int error = 0;

    if (varies && !down)
        peer_aim_up(call->sock, transfer->fd, transfer->peer, transfer->peer_length);
    else if (varies && (!sock_is(call->sock, IS_CONNECTED) || sock_is(call->sock, ASKS_NAMES)))
        error = await_data(call);
    bool has_quota = route_has_quota(route, transfer->direction);
    if (!error && has_quota)
        error = quota_admit(call);
    // No part of a quota is set aside for a peer that is silent.
    if (!error && has_quota && down)
        error = await_data(call);
    if (!error)
        error = piece_obtain(call, remaining, permit);
    // The kernel would begin SO_RCVTIMEO anew.
    if (!error && down && call_has_used_timeout(call) && LOAD_RELAXED(&call->sock->low_water) <= 1)
        error = call_await_readable(call);
    if (!error && has_quota)
        error = quota_apply(call, permit);
    return !error && down && call->done > 0 && is_at_urgent_mark(transfer->fd) ? END_OF_STREAM
                                                                               : error;
}

static void settle(struct call *call, struct permit *permit, size_t used)
{
    struct sock *sock = call->sock;
    enum direction direction = call->transfer->direction;
    route_settle(sock_route(sock), direction, permit, used);
    if (used == 0)
        return;
    auto_watch(sock_route(sock), direction, sock_is(sock, IS_TCP) ? call->transfer->fd : -1, used);
    if (!sock_is(sock, IS_STREAM))
        flow_set_unit(call->flow, used);
    if (direction == DOWN) {
        count_down(&sock->peeked, used);
        count_down(&sock->last_bytes, used);
    }
}

// How many more bytes the program is owed before the call may return.
static size_t still_owed(const struct call *call, size_t peeked)
{
    const struct transfer *transfer = call->transfer;
    size_t rest = transfer->size - call->done;
    if (!call_may_wait(call) || !sock_is(call->sock, IS_STREAM))
        return 0;
    if (transfer->direction == UP || (call->blocking && (transfer->flags & MSG_WAITALL)))
        return rest;
    size_t low_water = call->blocking ? LOAD_RELAXED(&call->sock->low_water) : 0;
    if (call->done < low_water)
        return min_u64(rest, low_water - call->done);
    // What the program saw with MSG_PEEK or FIONREAD, it expects to get.
    if (call->done < peeked || sock_is(call->sock, SOCK_CANNOT_RECALL)) {
        size_t seen = call->done < peeked ? min_u64(rest, peeked - call->done) : rest;
        return min_u64(seen, max_i64(kernel_unread_bytes(transfer->fd), 0));
    }
    return 0;
}

// The kernel raises no SIGPIPE in a call that has made progress. Only the calls for sockets have
// MSG_NOSIGNAL, so write() goes on as send(), and the others with the signal blocked.
static ssize_t move_piece(const struct call *call, struct permit *permit)
{
    const struct transfer *transfer = call->transfer;
    uint64_t mask;
    size_t count = (size_t)permit->bytes;
    if (call->done > 0 && (transfer->traits & PLAIN_WRITE) && process_is_constructed &&
        sandbox_allows(CALL_SEND))
        return REAL(send)(transfer->fd, data_at(transfer, call->done), count, MSG_NOSIGNAL);
    bool muffled = call->done > 0 && transfer->direction == UP &&
                   !(transfer->traits & FOR_SOCKETS_ONLY) && signals_block_one(SIGPIPE, &mask);
    ssize_t result = transfer->move(transfer, call->done, &count);
    permit->bytes = count;
    if (muffled && result < 0 && errno == EPIPE)
        signals_discard(SIGPIPE);
    if (muffled)
        signals_restore(mask);
    return result;
}

#ifdef __GLIBC__
// Unlike pthread_cleanup_push, these also serve a siglongjmp, and need no unwinder of ours.
extern void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *),
                                  void *argument);
extern void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

static void abandon(void *permit)
{
    permit_release(permit);
}

// Tokens come again, but what a thread holds of a quota when it is cancelled would be gone for
// good.
static ssize_t move_cancellable(const struct call *call, struct permit *permit)
{
    struct _pthread_cleanup_buffer cleanup;
    if (permit->quota.pools == 0)
        return move_piece(call, permit);
    _pthread_cleanup_push(&cleanup, abandon, permit);
    ssize_t result = move_piece(call, permit);
    _pthread_cleanup_pop(&cleanup, 0);
    return result;
}
#else
#define move_cancellable move_piece
#endif

// A receive was cut, and its descriptor turns out to be something else, such as a file.
static int finish_unlimited(struct call *call)
{
    const struct transfer *transfer = call->transfer;
    size_t count = transfer->size - call->done;
    if (!descriptor_socket(transfer->fd) && kernel_poll_now(transfer->fd, POLLIN) > 0)
        call->done += (size_t)max_i64(transfer->move(transfer, call->done, &count), 0);
    return 0;
}

// The kernel merges what a near peer sends into one block, which takes all of a fitted buffer until
// its last byte is read. The next is there at once, and a slow reader cannot make up for leaving
// it.
static size_t refilled_bytes(const struct call *call)
{
    const struct transfer *transfer = call->transfer;
    if (transfer->direction != DOWN || !fitting_has_near_peer(call->sock) ||
        sock_is(call->sock, RECEIVES_TLS) || (transfer->flags & MSG_WAITALL))
        return 0;
    return min_u64(transfer->size - call->done, max_i64(kernel_unread_bytes(transfer->fd), 0));
}

// Returns 0, an error number, CALL_MISTAKEN or END_OF_STREAM.
static int move_pieces(struct call *call)
{
    const struct transfer *transfer = call->transfer;
    size_t peeked = LOAD_RELAXED(&call->sock->peeked);
    for (size_t remaining = transfer->size;;) {
        struct permit permit = {0};
        int error = prepare(call, remaining, &permit);
        ssize_t result = error ? 0 : move_cancellable(call, &permit);
        error = result < 0 ? errno : error;
        size_t moved = (size_t)max_i64(result, 0);
        bool came_short = moved < permit.bytes;
        settle(call, &permit, moved);
        call->done += moved;
        if (error || call->done >= transfer->size)
            return error;
        size_t refilled = (came_short || call->outran_data) && moved > 0 ? refilled_bytes(call) : 0;
        if (came_short && refilled == 0)
            return 0;
        if (call_inspect(call) == CALL_MISTAKEN)
            return call->was_closed ? 0 : finish_unlimited(call);

        remaining = came_short ? refilled : max_u64(refilled, still_owed(call, peeked));
        call->held_back = true;
        if (remaining == 0 || call_check(call) != 0)
            return 0;
        call->held_back = false;
    }
}

static ssize_t peek(const struct transfer *transfer, struct sock *sock)
{
    fitting_note_peek(sock, transfer->fd);
    ssize_t result = move_whole(transfer);
    if (result > 0 && sock_is(sock, IS_STREAM))
        STORE_RELAXED(&sock->peeked, (uint32_t)result);
    return result;
}

// An exempt peer, or a direction without a limit.
static bool is_unlimited(const struct sock *sock, enum direction direction)
{
    return flow_chain(&sock->flow[direction])->length == 0 && !peer_varies(sock) &&
           !route_has_quota(sock_route(sock), direction) && !sock_is(sock, HAS_ERROR) &&
           !(direction == DOWN && sock_is(sock, HAS_FITTED_RCVBUF));
}

static ssize_t move_counted(const struct transfer *transfer, const struct sock *sock)
{
    ssize_t result = move_whole(transfer);
    if (result > 0 && !(transfer->direction == DOWN && (transfer->flags & MSG_PEEK)))
        route_count(sock_route(sock), transfer->direction, &sock->flow[transfer->direction].peer,
                    (size_t)result);
    return result;
}

static ssize_t run_limited(const struct transfer *transfer, struct sock *sock, bool *mistaken)
{
    bool down = transfer->direction == DOWN;
    if (transfer->size == 0 || (down && (transfer->flags & (MSG_ERRQUEUE | MSG_OOB)) &&
                                (sock_is(sock, IS_STREAM) || (transfer->flags & MSG_ERRQUEUE))))
        return move_whole(transfer);
    if (!down && (transfer->flags & MSG_FASTOPEN) && transfer->peer)
        peer_connect(sock, transfer->peer, transfer->peer_length);
    if (is_unlimited(sock, transfer->direction))
        return move_counted(transfer, sock);
    int saved_errno = errno;
    int error = sock_take_error(sock);
    if (error)
        return with_errno(-error);
    if (down && (transfer->flags & MSG_PEEK))
        return peek(transfer, sock);

    struct call call;
    call_begin(&call, transfer, sock);
    error = move_pieces(&call);
    // An edge-triggered loop takes EAGAIN or a short count for "drained", and needs a new edge.
    if (call.held_back || (down && sock_is(sock, HAS_HELD_HANGUP)))
        watches_fire_again(sock, transfer->direction);
    if (call.done > 0)
        spin_note_progress();
    else if (call.held_back)
        spin_note_refusal();
    // A reader that is slow to call again is cut short, but never has to wait.
    if (down && call.held_back && call.done > 0)
        fitting_note_held(sock, transfer->fd);
    if (down)
        fitting_note_read(sock, transfer->fd, call.done);

    if (error == EDQUOT && !down && call.done == 0 && sock_is(sock, IS_STREAM))
        waiter_note_refusal(sock);

    *mistaken = error == CALL_MISTAKEN && call.done == 0;
    if (call.done > 0)
        sock_defer_error(sock, error);
    errno = saved_errno;
    return call.done > 0 || error <= 0 ? (ssize_t)call.done : with_errno(-error);
}

static struct sock *socket_for(int fd, unsigned traits)
{
    return traits & FOR_SOCKETS_ONLY ? descriptor_expect_socket(fd) : descriptor_socket(fd);
}

bool transfer_is_wanted(int fd, unsigned traits)
{
    return socket_for(fd, traits) || attempt_is_pending(fd);
}

ssize_t transfer_general(const struct transfer *transfer)
{
    int fd = transfer->fd;
    struct sock *sock;
    ssize_t result;
    bool mistaken;
    do {
        mistaken = false;
        sock = socket_for(fd, transfer->traits);
        if (sock && sock_is(sock, IS_LISTENING) && descriptor_verify(fd, sock))
            return move_whole(transfer);
        uint32_t inode = sock ? bypass_before(sock, transfer->direction, transfer->size) : 0;
        result = sock ? run_limited(transfer, sock, &mistaken) : move_whole(transfer);
        if (sock)
            bypass_after(sock, transfer->direction, transfer->size, inode, result);
        // A vfork child cannot correct its parent's table.
        if (mistaken && socket_for(fd, transfer->traits) == sock)
            return move_whole(transfer);
    } while (mistaken);

    if (attempt_is_pending(fd))
        attempt_note_transfer(fd, result, errno);
    if (sock && sock_is(sock, IS_CONNECTING) && !attempt_is_pending(fd))
        sock_set(sock, IS_CONNECTING, false);
    return result;
}
