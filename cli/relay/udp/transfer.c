// Sends and receives: when each may go on to the kernel.
#include <errno.h>
#include <poll.h>
#include <sys/uio.h>

#include "cli/clock.h"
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
#include "core/base/kernel_abi.h"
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
    accounts_open(throttle);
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
    struct account *account = account_find(cookie);
    account->unheard_error = account->error;
}

static int fail_with(struct notification *notification, struct account *account, int error)
{
    account->error = error;
    account->unheard_error = 0;
    notification->if_unheard = keep_error;
    return -error;
}

// An ICMP error fails the next call, which then moves nothing and must neither wait nor pay.
static int take_error(const struct account *account, int socket, int events)
{
    if (account->unheard_error != 0 || !(events & POLLERR))
        return account->unheard_error;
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
        return parking_add(notification, side->flow.direction == UP ? SO_SNDTIMEO : SO_RCVTIMEO,
                           EAGAIN);
    if (clock_now_ns() < side->asked_ns + GO_PATIENCE_NS || has_outer_relay ||
        !caller_is_go(notification->thread))
        return parking_delay(notification, GO_PATIENCE_NS);
    raise_edge(notification->socket);
    return -EAGAIN;
}

static void take_back(struct side *side)
{
    side->paid_bytes += side->granted_bytes;
}

static void take_back_send(uint64_t cookie)
{
    take_back(&account_find(cookie)->side[UP]);
}

static void take_back_receive(uint64_t cookie)
{
    take_back(&account_find(cookie)->side[DOWN]);
}

static int grant(struct notification *notification, struct side *side)
{
    side->granted_bytes = min_u64(batch.bytes, side->paid_bytes);
    side->paid_bytes -= side->granted_bytes;
    notification->if_unheard = side->flow.direction == UP ? take_back_send : take_back_receive;
    return CALL_PROCEEDS;
}

static void take_back_post(uint64_t cookie)
{
    take_back_send(cookie);
    post_take_back(account_find(cookie));
}

static int grant_send(struct notification *notification, struct account *account)
{
    int result = grant(notification, &account->side[UP]);
    if (!paths_are_slow())
        return result;
    notification->if_unheard = take_back_post;
    return post_send(notification, account, flags_of(notification), &batch);
}

static bool is_full(int socket, int events)
{
    return !(events & POLLOUT) &&
           socket_unacknowledged_bytes(socket) >= socket_get(socket, SOL_SOCKET, SO_SNDBUF);
}

static int serve_send(struct notification *notification, struct account *account)
{
    struct side *side = &account->side[UP];
    int events = events_of(notification->socket);
    int error = take_error(account, notification->socket, events);
    if (error != 0)
        return fail_with(notification, account, error);
    if (is_full(notification->socket, events) && !blocks(notification))
        return -EAGAIN;
    if (post_is_full(account))
        return parking_delay(notification, MEMORY_WAIT_NS);
    if (paths_are_slow())
        neighbours_note_send(account, notification->socket);
    int result = outbox_read(notification, account->is_ipv6, account_needs_peer(account), &batch);
    if (result != 0)
        return result;
    enum payment payment = side_pay(side, notification, &batch);
    if (payment == PAYMENT_REFUSED)
        return -EDQUOT;
    return payment == PAYMENT_MADE ? grant_send(notification, account) : hold(notification, side);
}

static void on_arrival(struct io_handler *handler, uint32_t events)
{
    uint64_t cookie;
    (void)handler;
    (void)events;
    if (lookout_next(&receivers, &cookie))
        parking_wake_all(cookie);
}

// Where the next sender may be free of the quota, a spent one fails nothing yet.
static int await_datagram(struct notification *notification, struct account *account)
{
    union address peer;
    if (route_quota_is_spent(account->route, DOWN) &&
        (!account->route->needs_peer || (account->route->direction[DOWN].aimed &&
                                         socket_peer_address(notification->socket, &peer))))
        return -EDQUOT;
    if (!blocks(notification))
        return -EAGAIN;
    account->is_looked_at =
        account->is_looked_at ||
        lookout_set(&receivers, notification->socket, EPOLLIN | EPOLLET, account->cookie);
    return account->is_looked_at ? parking_add(notification, SO_RCVTIMEO, EAGAIN) : -ENOMEM;
}

static unsigned datagrams_asked(const struct notification *notification)
{
    if (notification->kind == CALL_RECVMMSG)
        return (unsigned)notification->argument[2];
    return takes_any_file(notification->kind) && notification->argument[2] == 0 ? 0 : 1;
}

// A lone thread that asks for one datagram gets the one that was paid for. Else the counter tells.
static int grant_receive(struct notification *notification, struct account *account)
{
    bool has_rival = account->receiver != 0 && account->receiver != notification->thread;
    if (account->reading == 0 && (has_rival || datagrams_asked(notification) > 1))
        account->reading = inbox_start_counting(notification->socket);
    account->receiver = notification->thread;
    account->losses.judged = 0;
    account->is_promised = account->reading != 0;
    if (account->reading == 0)
        return grant(notification, &account->side[DOWN]);
    account->may_linger = blocks(notification);
    return CALL_PROCEEDS;
}

// The last call within a quota may overshoot it.
static int pay_for_receive(struct notification *notification, struct account *account)
{
    struct side *side = &account->side[DOWN];
    if (account->is_promised && account->reading != 0 && side->paid_bytes > 0)
        return grant_receive(notification, account);
    account->is_promised = false;
    int error = inbox_look(notification->socket, datagrams_asked(notification),
                           account_needs_peer(account), &batch);
    if (error != 0)
        return fail_with(notification, account, error);
    enum payment payment = side_pay(side, notification, &batch);
    if (payment == PAYMENT_PENDING)
        return hold(notification, side);
    if (payment == PAYMENT_REFUSED && side->paid_bytes == 0)
        return -EDQUOT;
    return grant_receive(notification, account);
}

static int grant_peek(const struct notification *notification, struct account *account)
{
    inbox_stop_counting(notification->socket);
    account->reading = 0;
    return CALL_PROCEEDS;
}

static bool waits_for_ever(const struct notification *notification)
{
    return blocks(notification) &&
           socket_deadline_ns(notification->socket, SO_RCVTIMEO) == NEVER_NS;
}

static int serve_receive(struct notification *notification, struct account *account)
{
    int flags = flags_of(notification);
    if ((flags & MSG_ERRQUEUE) || datagrams_asked(notification) == 0)
        return CALL_PROCEEDS;
    account_count_received(account, notification->socket);
    bool is_slow = paths_are_slow();
    if ((flags & MSG_PEEK) && !is_slow)
        return grant_peek(notification, account);
    int events = events_of(notification->socket);
    int result = -take_error(account, notification->socket, events);
    if (result == 0 && is_slow && (events & POLLIN)) {
        result = losses_take(notification, account, datagrams_asked(notification),
                             waits_for_ever(notification));
        events = events_of(notification->socket);
    }
    if (result != 0)
        return result == CALL_IS_PARKED ? result : fail_with(notification, account, -result);
    if (!(events & POLLIN))
        return await_datagram(notification, account);
    return flags & MSG_PEEK ? grant_peek(notification, account)
                            : pay_for_receive(notification, account);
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
    if (nest_is_relay(notification->thread))
        return CALL_PROCEEDS;
    int result = open_socket(notification);
    if (result != 0)
        return result;
    struct account *account = account_find(notification->cookie);
    if (!account && !is_ours(notification->socket))
        return CALL_PROCEEDS;
    if (!account && !(account = account_new(notification)))
        return -ENOMEM;
    if (!number_is_watched((int)notification->argument[0]))
        udp_check_call(notification);
    account_touch(account, notification);
    enum direction direction = is_send(notification->kind) ? UP : DOWN;
    if (notification->deadline_ns == 0)
        account->side[direction].asked_ns = account->checked_ns;
    return direction == UP ? serve_send(notification, account)
                           : serve_receive(notification, account);
}
