#include "shim/ready/ready_filter.h"

#include "core/os/nagle.h"
#include "shim/socket/descriptor.h"
#include "shim/socket/fitting.h"
#include "shim/socket/peer.h"
#include "shim/state/lock.h"
#include "shim/state/thread.h"
#include "shim/sys/inspect.h"

static bool peer_is_unknown(const struct sock *sock)
{
    return peer_varies(sock) && !sock_is(sock, IS_CONNECTED);
}

bool ready_filter_passes(struct sock *sock, uint32_t events)
{
    if (sock_is(sock, IS_LISTENING))
        return true;
    if (events & EVENTS_HANGUP)
        return false;
    if (!sock_is(sock, HAS_SHORTCUT))
        descriptor_tick(sock);
    if ((events & EVENTS_IN) && (peer_is_unknown(sock) || !flow_is_ready(&sock->flow[DOWN])))
        return false;
    return !(events & EVENTS_OUT) || flow_is_ready(&sock->flow[UP]);
}

void ready_filter_lock(struct ready_filter *filter)
{
    if (!filter->locked)
        process_lock();
    filter->locked = true;
}

// Peeking takes a pending error from the kernel, so that is kept for the program.
static void aim_at_sender(struct sock *sock, int fd)
{
    struct sockaddr_storage sender;
    socklen_t length = sizeof(sender);
    long result = KERNEL(SYS_recvfrom, fd, NULL, 0, MSG_PEEK | MSG_DONTWAIT, &sender, &length);
    if (result >= 0)
        peer_aim_down(sock, (struct sockaddr *)&sender, length);
    else
        sock_defer_error(sock, (int)-result);
}

// Programs take a hang-up plus a short read for the end of the stream. So a hang-up is reported
// only once all that is unread has been paid for, and reads are no longer shortened.
static bool may_hang_up(struct sock *sock, int fd)
{
    int unread = kernel_unread_bytes(fd);
    if (unread == KERNEL_FORBIDDEN)
        return false;
    if (unread <= 0 || (uint32_t)unread <= LOAD_RELAXED(&sock->last_bytes))
        return true;
    // A quota may cut any read short.
    if (route_has_quota(sock_route(sock), DOWN) ||
        !flow_prepay(&sock->flow[DOWN], (uint64_t)unread))
        return false;
    STORE_RELAXED(&sock->last_bytes, (uint32_t)unread);
    return true;
}

static void hold(struct ready_filter *filter, struct sifted *sifted, struct flow *flow)
{
    sifted->held |= 1U << flow->direction;
    sifted->events &= ~ready_filter_events_of(1U << flow->direction);
    filter->wake_ns = min_i64(filter->wake_ns, flow_estimate_ns(flow));
}

static void sift_down(struct ready_filter *filter, struct sifted *sifted, struct sock *sock, int fd)
{
    struct flow *flow = &sock->flow[DOWN];
    if (sock_is(sock, IS_STREAM) && (sifted->events & EVENTS_HANGUP)) {
        bool reported = may_hang_up(sock, fd);
        sock_set(sock, HAS_HELD_HANGUP, !reported);
        if (reported)
            return;
        // A reset shows as an error too, but the bytes before it can still be read.
        sifted->events &= ~(EVENTS_HANGUP | (sifted->events & POLLHUP ? POLLERR : 0));
    }
    if (!(sifted->events & EVENTS_IN) || LOAD_RELAXED(&sock->last_bytes) > 0)
        return;
    if (peer_is_unknown(sock))
        aim_at_sender(sock, fd);
    if (sock_is(sock, HAS_ERROR) || flow_is_ready(flow))
        return;
    // Readable with nothing to read means an error or the end, and those are free.
    if (!flow_is_waiting(flow) && sock_is(sock, IS_STREAM)) {
        int unread = kernel_unread_bytes(fd);
        if (unread <= 0 && unread != KERNEL_FORBIDDEN &&
            kernel_poll_now(fd, POLLRDHUP) & EVENTS_HANGUP)
            return;
        fitting_note_held(sock, fd);
    }
    if (!flow_acquire_readiness(flow))
        hold(filter, sifted, flow);
}

static void sift_up(struct ready_filter *filter, struct sifted *sifted, struct sock *sock, int fd)
{
    struct flow *flow = &sock->flow[UP];
    bool was_waiting = flow_is_waiting(flow);
    if (flow_acquire_readiness(flow))
        return;
    hold(filter, sifted, flow);
    if (!was_waiting && sock_is(sock, IS_TCP))
        nagle_push(fd);
}

static bool send_needs_tokens(const struct sock *sock, uint32_t events)
{
    if ((events & POLLHUP) || sock_is(sock, IS_SHUT_FOR_WRITING))
        return false;
    // The next datagram may be for a peer with other limits, so only a send can find that out.
    return !peer_is_unknown(sock) || flow_is_waiting(&sock->flow[UP]);
}

struct sifted ready_filter_sift(struct ready_filter *filter, struct sock *sock, int fd,
                                uint32_t wanted, uint32_t events)
{
    struct sifted sifted = {events, 0};
    ready_filter_lock(filter);
    bool waits = flow_is_waiting(&sock->flow[UP]) || flow_is_waiting(&sock->flow[DOWN]);
    if (LOAD_RELAXED(&sock->inode) == 0 || sock_is(sock, IS_LISTENING) ||
        (!(waits && filter->is_repeat) && !descriptor_verify(fd, sock)))
        return sifted;

    descriptor_tick(sock);
    if ((events & EVENTS_OUT) && filter->blind_to_hangups)
        events |= (uint32_t)max_i64(kernel_poll_now(fd, 0), 0) & POLLHUP;
    if ((events & EVENTS_OUT) && send_needs_tokens(sock, events))
        sift_up(filter, &sifted, sock, fd);
    if ((wanted & EVENTS_IN) && (events & (EVENTS_IN | EVENTS_HANGUP)))
        sift_down(filter, &sifted, sock, fd);
    // Asking for the second direction steps the refiller, which may have funded the first. Parked
    // now, it would wait for a funding that has already been.
    if ((sifted.held & 1U << UP) && !flow_is_waiting(&sock->flow[UP])) {
        sifted.held &= ~(1U << UP);
        sifted.events |= events & EVENTS_OUT;
    }
    return sifted;
}

// Whether the event is just that bytes can move, and not the end of the stream or an error.
static bool is_plain(const struct ready_filter *filter, const struct sock *sock, int fd,
                     uint32_t events)
{
    if (!(events & ~EVENTS_IN))
        return LOAD_RELAXED(&sock->last_bytes) == 0 && kernel_unread_bytes(fd) > 0;
    return !(events & ~EVENTS_OUT) && !sock_is(sock, IS_SHUT_FOR_WRITING) &&
           !(filter->blind_to_hangups && kernel_poll_now(fd, 0) != 0);
}

// A nap changes nothing that the program could see, and the kernel is asked again after it. So if
// the entry was out of date, a brief one has only been a delay.
static bool begin_nap(struct ready_filter *filter, struct sock *sock, int fd, uint32_t events)
{
    enum direction direction = events & EVENTS_IN ? DOWN : UP;
    const struct flow *flow = &sock->flow[direction];
    struct nap *nap = &filter->nap;
    if (filter->nap_deadline_ns == 0 || !sock_is(sock, IS_STREAM) || sock_is(sock, SOCK_DETOURS) ||
        peer_is_unknown(sock) ||
        !nap_begin(nap, flow, direction, LOAD_RELAXED(&flow->unit), filter->nap_deadline_ns))
        return false;
    if (!is_plain(filter, sock, fd, events) ||
        (nap->until_ns - nap->began_ns > 2 * SLICE_NS && !descriptor_verify(fd, sock))) {
        nap_end(nap);
        return false;
    }
    if (direction == DOWN)
        fitting_note_held(sock, fd);
    else if (sock_is(sock, IS_TCP))
        nagle_push(fd);
    filter->wake_ns = nap->until_ns;
    return true;
}

uint32_t ready_filter_descriptor(struct ready_filter *filter, int fd, uint32_t wanted,
                                 uint32_t events)
{
    struct sock *sock = events & POLLNVAL ? NULL : descriptor_socket(fd);
    if (!sock || ready_filter_passes(sock, events))
        return events;
    if (begin_nap(filter, sock, fd, events))
        return 0;
    return ready_filter_sift(filter, sock, fd, wanted, events).events;
}

uint32_t ready_filter_events_of(unsigned held)
{
    return (held & 1U << UP ? EVENTS_OUT : 0) | (held & 1U << DOWN ? EVENTS_IN | POLLRDHUP : 0);
}

unsigned ready_filter_waiting(const struct ready_filter *filter, int fd)
{
    const struct sock *sock = entry_sock(fdmap_get(&descriptors, fd));
    unsigned waiting = 0;
    for (int direction = 0; sock && direction < DIRECTIONS; direction++)
        waiting |= (unsigned)(flow_is_waiting(&sock->flow[direction]) ||
                              filter->nap.flow == &sock->flow[direction])
                   << direction;
    return waiting;
}

void ready_filter_end(struct ready_filter *filter)
{
    if (!filter->locked)
        return;
    filter->locked = false;
    filter->is_repeat = true;
    process_unlock();
    if (filter->wake_ns != NEVER_NS)
        thread_ensure();
}
