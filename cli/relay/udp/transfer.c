// Sends and receives: when each may go on to the kernel.
#include <errno.h>
#include <poll.h>
#include <sys/uio.h>

#include "cli/relay/loop/loop.h"
#include "cli/relay/trap/blocked_calls.h"
#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/nesting.h"
#include "cli/relay/trap/watched_numbers.h"
#include "cli/relay/udp/delayed_sends.h"
#include "cli/relay/udp/inbox.h"
#include "cli/relay/udp/losses.h"
#include "cli/relay/udp/neighbours.h"
#include "cli/relay/udp/outbox.h"
#include "cli/relay/udp/udp.h"
#include "cli/relay/udp/udp_socket.h"
#include "cli/sys/clock.h"
#include "core/base/kernel_abi.h"
#include "core/os/name_answer.h"
#include "core/throttle/route_permit.h"

// Go meets its deadlines, and closes a socket, only between calls.
#define GO_PATIENCE_NS (50 * NS_PER_MS)

#define MEMORY_WAIT_NS NS_PER_MS

static void on_arrival(struct io_handler *handler, uint32_t events);

static struct lookout receivers = {.handler = {on_arrival}};
static struct batch batch;
static bool has_outer_relay;

void udp_open(struct throttle *throttle, bool is_nested)
{
    has_outer_relay = is_nested;
    udp_sockets_open(throttle);
}

static bool is_send(enum call_kind kind)
{
    return (kind >= CALL_SENDTO && kind <= CALL_SENDMMSG) ||
           (kind >= CALL_SEND && kind <= CALL_WRITEV);
}

bool udp_is_transfer(enum call_kind kind)
{
    return is_send(kind) || (kind >= CALL_READ && kind <= CALL_RECVMMSG);
}

static bool takes_any_file(enum call_kind kind)
{
    return kind >= CALL_WRITE && kind <= CALL_PREADV2;
}

static int flags_of(const struct notification *notification)
{
    enum call_kind kind = notification->kind;
    if (kind == CALL_PREADV2)
        return notification->argument[5] & RWF_NOWAIT ? MSG_DONTWAIT : 0;
    if (takes_any_file(kind))
        return 0;
    return (int)notification->argument[kind == CALL_SENDMSG || kind == CALL_RECVMSG ? 2 : 3];
}

static bool blocks(const struct notification *notification)
{
    return !(flags_of(notification) & MSG_DONTWAIT) && socket_blocks(notification->socket);
}

static int events_of(int socket)
{
    struct pollfd ask = {.fd = socket, .events = POLLIN | POLLOUT};
    return poll(&ask, 1, 0) == 1 ? ask.revents : 0;
}

static void keep_error(uint64_t cookie)
{
    struct udp_socket *udp = udp_socket_find(cookie);
    udp->unheard_error = udp->error;
}

static int fail_with(struct notification *notification, struct udp_socket *udp, int error)
{
    udp->error = error;
    udp->unheard_error = 0;
    notification->if_unheard = keep_error;
    return -error;
}

// An ICMP error fails the next call, which then moves nothing and must neither wait nor pay.
static int take_error(const struct udp_socket *udp, int socket, int events)
{
    if (udp->unheard_error != 0 || !(events & POLLERR))
        return udp->unheard_error;
    return (int)max_i64(socket_get(socket, SOL_SOCKET, SO_ERROR), 0);
}

// Setting the size of the send buffer wakes whoever waits to write, and Go's poller then looks at
// both directions.
static void raise_edge(int socket)
{
    int size = socket_get(socket, SOL_SOCKET, SO_SNDBUF) / 2;
    if (!socket_set(socket, SOL_SOCKET, SO_SNDBUFFORCE, size))
        socket_set(socket, SOL_SOCKET, SO_SNDBUF, size);
}

// A call that does not block is held too: the socket would still look ready after an EAGAIN, and
// the program would spin or never hear of it again. An outer relay would charge for each new try.
static int hold(struct notification *notification, const struct side *side)
{
    if (blocks(notification))
        return blocked_calls_add(notification,
                                 side->flow.direction == UP ? SO_SNDTIMEO : SO_RCVTIMEO, EAGAIN);
    if (clock_now_ns() < side->asked_ns + GO_PATIENCE_NS || has_outer_relay ||
        !caller_is_go(notification->thread))
        return blocked_calls_delay(notification, GO_PATIENCE_NS);
    raise_edge(notification->socket);
    return -EAGAIN;
}

static void take_back(struct side *side)
{
    side->paid_bytes += side->granted_bytes;
}

static void take_back_send(uint64_t cookie)
{
    take_back(&udp_socket_find(cookie)->side[UP]);
}

static void take_back_receive(uint64_t cookie)
{
    take_back(&udp_socket_find(cookie)->side[DOWN]);
}

static int grant(struct notification *notification, struct side *side)
{
    side->granted_bytes = min_u64(batch.bytes, side->paid_bytes);
    side->paid_bytes -= side->granted_bytes;
    notification->if_unheard = side->flow.direction == UP ? take_back_send : take_back_receive;
    return CALL_PROCEEDS;
}

static void take_back_delayed(uint64_t cookie)
{
    take_back_send(cookie);
    delayed_sends_take_back(udp_socket_find(cookie));
}

static void count_for_rules(const struct udp_socket *udp, enum direction direction)
{
    for (unsigned i = 0; paths_are_slow() && i < batch.count; i++)
        path_count_bytes(neighbours_path(udp, &batch.runs[i].peer), udp->route, direction,
                         batch.runs[i].bytes);
}

static int grant_send(struct notification *notification, struct udp_socket *udp)
{
    int result = grant(notification, &udp->side[UP]);
    udp->asks_names |= batch.count > 0 && batch.runs[0].peer.port == DNS_PORT;
    count_for_rules(udp, UP);
    if (!paths_are_slow())
        return result;
    notification->if_unheard = take_back_delayed;
    return delayed_sends_send(notification, udp, flags_of(notification), &batch);
}

static bool is_full(int socket, int events)
{
    return !(events & POLLOUT) &&
           socket_unacknowledged_bytes(socket) >= socket_get(socket, SOL_SOCKET, SO_SNDBUF);
}

static int serve_send(struct notification *notification, struct udp_socket *udp)
{
    struct side *side = &udp->side[UP];
    int events = events_of(notification->socket);
    int error = take_error(udp, notification->socket, events);
    if (error != 0)
        return fail_with(notification, udp, error);
    if (is_full(notification->socket, events) && !blocks(notification))
        return -EAGAIN;
    if (delayed_sends_is_full(udp))
        return blocked_calls_delay(notification, MEMORY_WAIT_NS);
    if (paths_are_slow())
        neighbours_note_send(udp, notification->socket);
    int result = outbox_read(notification, udp->is_ipv6, udp_socket_needs_peer(udp), &batch);
    if (result != 0)
        return result;
    enum payment payment = side_pay(side, notification, &batch);
    if (payment == PAYMENT_REFUSED)
        return -EDQUOT;
    return payment == PAYMENT_MADE ? grant_send(notification, udp) : hold(notification, side);
}

static void on_arrival(struct io_handler *handler, uint32_t events)
{
    uint64_t cookie;
    (void)handler;
    (void)events;
    if (lookout_next(&receivers, &cookie))
        blocked_calls_wake_all(cookie);
}

// Where the next sender may be free of the quota, a spent one fails nothing yet.
static int await_datagram(struct notification *notification, struct udp_socket *udp)
{
    union address peer;
    if (route_quota_is_spent(udp->route, DOWN) &&
        (!udp->route->needs_peer ||
         (udp->route->direction[DOWN].aimed && socket_peer_address(notification->socket, &peer))))
        return -EDQUOT;
    if (!blocks(notification))
        return -EAGAIN;
    udp->is_looked_at = udp->is_looked_at || lookout_set(&receivers, notification->socket,
                                                         EPOLLIN | EPOLLET, udp->cookie);
    return udp->is_looked_at ? blocked_calls_add(notification, SO_RCVTIMEO, EAGAIN) : -ENOMEM;
}

static unsigned datagrams_asked(const struct notification *notification)
{
    if (notification->kind == CALL_RECVMMSG)
        return (unsigned)notification->argument[2];
    return takes_any_file(notification->kind) && notification->argument[2] == 0 ? 0 : 1;
}

// A lone thread that asks for one datagram gets the one that was paid for. Else the counter tells.
static int grant_receive(struct notification *notification, struct udp_socket *udp)
{
    bool has_rival = udp->receiver != 0 && udp->receiver != notification->thread;
    if (udp->reading == 0 && (has_rival || datagrams_asked(notification) > 1))
        udp->reading = inbox_start_counting(notification->socket);
    udp->receiver = notification->thread;
    udp->losses.judged = 0;
    if (udp->asks_names)
        name_answer_peek(notification->socket, false, clock_now_ns);
    udp->is_promised = udp->reading != 0;
    if (udp->reading == 0)
        return grant(notification, &udp->side[DOWN]);
    udp->may_linger = blocks(notification);
    return CALL_PROCEEDS;
}

// The last call within a quota may overshoot it.
static int pay_for_receive(struct notification *notification, struct udp_socket *udp)
{
    struct side *side = &udp->side[DOWN];
    if (udp->is_promised && udp->reading != 0 && side->paid_bytes > 0)
        return grant_receive(notification, udp);
    udp->is_promised = false;
    int error = inbox_look(notification->socket, datagrams_asked(notification),
                           udp_socket_needs_peer(udp), &batch);
    if (error != 0)
        return fail_with(notification, udp, error);
    enum payment payment = side_pay(side, notification, &batch);
    if (payment == PAYMENT_PENDING)
        return hold(notification, side);
    if (payment == PAYMENT_REFUSED && side->paid_bytes == 0)
        return -EDQUOT;
    count_for_rules(udp, DOWN);
    return grant_receive(notification, udp);
}

static int grant_peek(const struct notification *notification, struct udp_socket *udp)
{
    inbox_stop_counting(notification->socket);
    udp->reading = 0;
    return CALL_PROCEEDS;
}

static bool waits_for_ever(const struct notification *notification)
{
    return blocks(notification) &&
           socket_deadline_ns(notification->socket, SO_RCVTIMEO) == NEVER_NS;
}

static int serve_receive(struct notification *notification, struct udp_socket *udp)
{
    int flags = flags_of(notification);
    if ((flags & MSG_ERRQUEUE) || datagrams_asked(notification) == 0)
        return CALL_PROCEEDS;
    udp_socket_count_received(udp, notification->socket);
    bool is_slow = paths_are_slow();
    if ((flags & MSG_PEEK) && !is_slow)
        return grant_peek(notification, udp);
    int events = events_of(notification->socket);
    int result = -take_error(udp, notification->socket, events);
    if (result == 0 && is_slow && (events & POLLIN)) {
        result = losses_take(notification, udp, datagrams_asked(notification),
                             waits_for_ever(notification));
        events = events_of(notification->socket);
    }
    if (result != 0)
        return result == CALL_IS_BLOCKED ? result : fail_with(notification, udp, -result);
    if (!(events & POLLIN))
        return await_datagram(notification, udp);
    return flags & MSG_PEEK ? grant_peek(notification, udp) : pay_for_receive(notification, udp);
}

// Leaves the socket at -1 for anything else.
static int open_socket(struct notification *notification)
{
    enum number_use use = takes_any_file(notification->kind)
                              ? number_use(notification->thread, (int)notification->argument[0])
                              : NUMBER_SOCKET;
    if (use == NUMBER_HIDDEN)
        return CALL_IS_HIDDEN;
    if (use != NUMBER_SOCKET)
        return notification->cookie != 0 ? -EBADF : CALL_PROCEEDS;
    return notification_open_socket(notification);
}

static bool is_ours(int socket)
{
    return socket_get(socket, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP &&
           socket_kind(socket) == SOCKET_UDP && socket_is_in_own_namespace(socket);
}

int udp_serve_transfer(struct notification *notification)
{
    if (nesting_is_relay(notification->thread))
        return CALL_PROCEEDS;
    int result = open_socket(notification);
    if (result != 0)
        return result;
    struct udp_socket *udp = udp_socket_find(notification->cookie);
    if (!udp && !is_ours(notification->socket))
        return CALL_PROCEEDS;
    if (!udp && !(udp = udp_socket_new(notification)))
        return -ENOMEM;
    if (!number_is_watched((int)notification->argument[0]))
        udp_check_call(notification);
    udp_socket_touch(udp, notification);
    enum direction direction = is_send(notification->kind) ? UP : DOWN;
    if (notification->deadline_ns == 0)
        udp->side[direction].asked_ns = udp->checked_ns;
    return direction == UP ? serve_send(notification, udp) : serve_receive(notification, udp);
}
