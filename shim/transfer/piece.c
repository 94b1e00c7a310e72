// How much of a call may go now: the rules for shortening, borrowing and waiting.
#include "core/os/auto_watch.h"
#include "core/os/nagle.h"
#include "shim/socket/descriptor.h"
#include "shim/socket/fitting.h"
#include "shim/socket/peer.h"
#include "shim/socket/tls.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/state/thread.h"
#include "shim/sys/inspect.h"
#include "shim/transfer/call.h"

// A message that would arrive in one packet is received in one call, if the tokens are at hand.
#define PACKET_BYTES 1500
#define UDP_PAYLOAD_MAX_V4 65507
#define UDP_PAYLOAD_MAX_V6 65527

// What to ask the flow for.
struct need {
    uint64_t tokens;
    bool whole;   // all of `tokens`, or none
    size_t count; // the most bytes to move, or 0 for as many as there are tokens
};

static bool must_stay_whole(const struct call *call)
{
    const struct transfer *transfer = call->transfer;
    if (call->done > 0 || !transfer_is_sized(transfer))
        return false;
    if (transfer->traits & INDIVISIBLE)
        return true;
    if (!call_may_wait(call))
        return transfer->size <= SMALL_BYTES;
    // The kernel numbers zero-copy calls, and the program counts along.
    return transfer->size <= RECORD_BYTES || (transfer->flags & MSG_ZEROCOPY);
}

// SO_RCVLOWAT for a receive, or 0 if it is not set.
static size_t low_water_of(const struct call *call)
{
    size_t bytes = LOAD_RELAXED(&call->sock->low_water);
    return call->transfer->direction == DOWN && bytes > 1 ? bytes : 0;
}

static struct need need_of(const struct call *call, size_t remaining)
{
    const struct transfer *transfer = call->transfer;
    if (!sock_is(call->sock, IS_STREAM)) {
        // The size of a datagram to come is guessed from the last one.
        uint64_t tokens = transfer_is_sized(transfer) ? remaining : LOAD_RELAXED(&call->flow->unit);
        return (struct need){min_u64(tokens, remaining), true, remaining};
    }
    if (must_stay_whole(call))
        return (struct need){remaining, true, remaining};
    if (call_may_wait(call)) {
        uint64_t least = transfer->direction == UP ? RECORD_BYTES : PACKET_BYTES;
        uint64_t most = max_u64(chain_slice(flow_chain(call->flow)), least);
        return (struct need){min_u64(remaining, most), false, 0};
    }
    uint64_t peeked = transfer->direction == DOWN ? LOAD_RELAXED(&call->sock->peeked) : 0;
    peeked = min_u64(peeked, remaining);
    uint64_t least = min_u64(low_water_of(call), remaining);
    if (peeked <= RECORD_BYTES)
        least = max_u64(least, peeked);
    if (least > 0)
        return (struct need){least, true, least};
    return (struct need){remaining, false, 0};
}

// A datagram may turn out larger than the tokens that were asked for it.
static bool accept_permit(struct permit *permit, struct need need)
{
    if (permit->bytes > 0 && need.whole)
        permit->bytes = need.count;
    return permit->bytes > 0;
}

static struct permit borrow(const struct call *call, struct need need)
{
    uint64_t small = min_u64(chain_slice(flow_chain(call->flow)), SMALL_BYTES);
    // The debt falls on everybody, so from now on this flow is ready only with the whole amount.
    if (need.whole && !call_may_wait(call))
        flow_set_unit(call->flow, need.tokens);
    return flow_borrow(call->flow, need.whole ? need.count : min_u64(need.tokens, small));
}

static bool take_at_hand(struct call *call, struct permit *permit, struct need need)
{
    *permit = flow_take(call->flow, need.tokens, need.whole);
    uint64_t promise = flow_redeem(call->flow);
    if (accept_permit(permit, need))
        return true;
    if (promise == 0 || (need.whole && call_may_wait(call) && promise < need.tokens))
        return false;
    *permit = borrow(call, need);
    return true;
}

enum outlook {
    NEEDS_TOKENS,
    MOVES_NOTHING, // the kernel has an error or the end of the stream to report, and that is free
    WOULD_BLOCK,
};

static enum outlook outlook_up(const struct call *call)
{
    const struct transfer *transfer = call->transfer;
    size_t most = sock_is(call->sock, IS_IPV6) ? UDP_PAYLOAD_MAX_V6 : UDP_PAYLOAD_MAX_V4;
    if (sock_is(call->sock, IS_SHUT_FOR_WRITING) ||
        (sock_is(call->sock, IS_UDP) && transfer_is_sized(transfer) && transfer->size > most))
        return MOVES_NOTHING;
    // A socket that is not connected yet also shows a hang-up. Fast Open that cannot wait goes
    // ahead on debt, because EAGAIN would leave the connection unmade.
    if ((transfer->flags & MSG_FASTOPEN) && call->done == 0 && call->blocking)
        return NEEDS_TOKENS;
    int events = kernel_poll_now(transfer->fd, 0);
    return events > 0 && (events & POLLHUP) ? MOVES_NOTHING : NEEDS_TOKENS;
}

static enum outlook outlook_down(const struct call *call, struct need *need)
{
    int fd = call->transfer->fd;
    int events = kernel_poll_now(fd, POLLIN | POLLRDHUP);
    if (events < 0)
        return NEEDS_TOKENS;
    if ((events & (POLLHUP | POLLRDHUP)) && kernel_unread_bytes(fd) == 0)
        return MOVES_NOTHING;
    if (!(events & POLLIN) && !call->blocking)
        return events & POLLERR ? MOVES_NOTHING : WOULD_BLOCK;
    if (!sock_is(call->sock, IS_STREAM))
        need->tokens = min_u64(max_i64(kernel_unread_bytes(fd), 1), need->count);
    return NEEDS_TOKENS;
}

static void give_up(struct call *call)
{
    process_lock();
    if (LOAD_RELAXED(&call->sock->inode) == call->inode)
        flow_give_up(call->flow);
    process_unlock();
}

// Returns 0 with an empty permit after a sleep.
static int queue(struct call *call, struct permit *permit, struct need need)
{
    bool may_wait = call_may_wait(call);
    uint32_t wakes = 0;
    int64_t until_ns = 0;

    process_lock();
    bool is_open = LOAD_RELAXED(&call->sock->inode) == call->inode;
    if (is_open)
        *permit = flow_acquire(call->flow, need.tokens, need.whole);
    if (is_open && permit->bytes == 0 && may_wait) {
        wakes = flow_prepare_sleep(call->flow);
        until_ns = flow_estimate_ns(call->flow) + thread_grace_ns();
    }
    process_unlock();

    if (!is_open)
        return EBADF;
    if (accept_permit(permit, need)) {
        flow_redeem(call->flow);
        return 0;
    }
    thread_ensure_for_transfer();
    call->held_back = !may_wait;
    int error = may_wait ? call_sleep(call, &call->flow->wakes, wakes, until_ns) : EAGAIN;
    if (error && may_wait)
        give_up(call);
    return error;
}

static void prepare_to_wait(const struct call *call)
{
    if (call->transfer->direction == DOWN)
        fitting_note_held(call->sock, call->transfer->fd);
    else if (!flow_is_waiting(call->flow) && sock_is(call->sock, IS_TCP))
        nagle_push(call->transfer->fd);
}

static bool begin_nap(const struct call *call, struct nap *nap, struct need need)
{
    return call->blocking && !call->must_queue && sock_is(call->sock, IS_STREAM) &&
           !(call->transfer->direction == UP && sock_is(call->sock, IS_SHUT_FOR_WRITING)) &&
           nap_begin(nap, call->flow, call->transfer->direction, need.whole ? need.tokens : 1,
                     NEVER_NS);
}

static int starve(struct call *call, struct permit *permit, size_t remaining)
{
    int error = call_inspect(call);
    if (error)
        return error;
    // A datagram socket reports an ICMP error on its next call, and shows POLLERR until then.
    error = sock_is(call->sock, IS_STREAM) ? 0 : kernel_socket_option(call->transfer->fd, SO_ERROR);
    if (error > 0)
        return error;
    struct need need = need_of(call, remaining);
    struct nap nap;
    if (begin_nap(call, &nap, need)) {
        prepare_to_wait(call);
        error = call_nap(call, &nap);
        if (error || !call->must_queue)
            return error;
    }
    bool down = call->transfer->direction == DOWN;
    switch (down ? outlook_down(call, &need) : outlook_up(call)) {
    case WOULD_BLOCK:
        return EAGAIN;
    case MOVES_NOTHING:
        // After some progress the kernel would return that, and keep its error and its SIGPIPE.
        if (call->done > 0)
            return EPIPE;
        *permit = borrow(call, need);
        return 0;
    default:
        flow_set_unit(call->flow, need.whole && !call_may_wait(call) ? need.tokens : 1);
        prepare_to_wait(call);
        return queue(call, permit, need);
    }
}

// A piece may be short of the call only once the kernel has confirmed what that rests on.
static int confirm(struct call *call, struct permit *permit)
{
    bool was_blocking = call->blocking;
    bool could_wait = call_may_wait(call);
    int error = call_inspect(call);
    if (error || call->blocking != was_blocking || call_may_wait(call) != could_wait)
        permit_release(permit);
    return error;
}

// A reply seldom fills a large permit, and then the cut has made no difference.
static bool may_confirm_afterwards(const struct call *call, const struct permit *permit)
{
    return call->transfer->direction == DOWN && permit->bytes >= RECORD_BYTES &&
           sock_is(call->sock, IS_STREAM) && !(call->transfer->flags & MSG_WAITALL) &&
           low_water_of(call) == 0;
}

// The program was told of the hang-up, and may take a short count for the end of the stream.
static bool is_draining(const struct call *call)
{
    return call->transfer->direction == DOWN &&
           (LOAD_RELAXED(&call->sock->last_bytes) > 0 ||
            tls_is_at_its_last_records(call->sock, call->transfer->fd));
}

// The kernel never reports fewer bytes than SO_RCVLOWAT, so a cut must not leave such a rest.
static void leave_no_short_rest(const struct call *call, struct permit *permit, size_t remaining)
{
    if (low_water_of(call) == 0 || permit->bytes == 0 || permit->bytes >= remaining)
        return;
    size_t unread = (size_t)max_i64(kernel_unread_bytes(call->transfer->fd), 0);
    if (unread > permit->bytes && unread - permit->bytes < low_water_of(call))
        permit->bytes = min_u64(unread, remaining);
}

// Like a datagram, a TLS record is received whole and paid for afterwards.
static void cut_no_record(const struct call *call, struct permit *permit, size_t remaining)
{
    if (call->transfer->direction == UP || permit->bytes == 0)
        return;
    uint64_t least = tls_least_receive(call->sock, call->transfer->fd);
    permit->bytes = max_u64(permit->bytes, min_u64(least, remaining));
}

static bool aim(const struct call *call)
{
    const struct transfer *transfer = call->transfer;
    return transfer->direction == DOWN || !peer_varies(call->sock) ||
           peer_aim_up(call->sock, transfer->fd, transfer->peer, transfer->peer_length);
}

// A blocking receive was given a slice, since its peer may be silent. For bytes that have already
// come it takes all that is due, as the program may be slow to call again.
static bool extend_to_unread(struct call *call, struct permit *permit, size_t remaining)
{
    if (call->transfer->direction == UP || !call_may_wait(call) || permit->unclaimed == 0 ||
        permit->bytes >= remaining || !sock_is(call->sock, IS_STREAM))
        return false;
    struct permit more = flow_take(call->flow, remaining - permit->bytes, false);
    uint64_t unread = more.bytes > 0 ? max_i64(kernel_unread_bytes(call->transfer->fd), 0) : 0;
    uint64_t gained = min_u64(more.bytes, unread - min_u64(unread, permit->bytes));
    call->outran_data = gained < more.bytes;
    permit_claim(&more, gained);
    permit_release(&more);
    permit->bytes += gained;
    permit->unclaimed += gained;
    return gained > 0;
}

int piece_obtain(struct call *call, size_t remaining, struct permit *permit)
{
    *permit = flow_borrow(call->flow, is_draining(call) ? remaining : 0);
    call->outran_data = false;
    int error = 0;
    while (permit->bytes == 0 && !error) {
        descriptor_tick(call->sock);
        if (!aim(call))
            error = call_pause(call);
        else if (!take_at_hand(call, permit, need_of(call, remaining)))
            error = starve(call, permit, remaining);
        else if (permit->bytes < remaining && !may_confirm_afterwards(call, permit))
            error = confirm(call, permit);
    }
    bool has_data = !error && extend_to_unread(call, permit, remaining);
    leave_no_short_rest(call, permit, remaining);
    cut_no_record(call, permit, remaining);
    if (sock_is(call->sock, IS_TCP))
        auto_watch_fit(sock_route(call->sock), call->transfer->fd, remaining, permit);
    // A call that may block on silence holds no tokens meanwhile, and pays afterwards.
    if (!error && !has_data && call->blocking && !transfer_is_sized(call->transfer))
        permit_refund(permit);
    return error;
}
