#include "cli/relay/udp/udp_socket.h"

#include <stdlib.h>

#include "cli/relay/loop/loop.h"
#include "cli/relay/trap/blocked_calls.h"
#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/kept_copies.h"
#include "cli/relay/udp/delayed_sends.h"
#include "cli/relay/udp/inbox.h"
#include "cli/relay/udp/neighbours.h"
#include "cli/sys/clock.h"
#include "core/os/auto_watch.h"
#include "core/throttle/route_permit.h"

// No event tells that a call was withdrawn, a quota has come free or a socket was closed.
#define LOOK_BUSY_NS (50 * NS_PER_MS)
#define LOOK_IDLE_NS NS_PER_S

static void wake_those_due(void);
static void look_at_all(void);

static struct throttle *limits;
static void (*on_other_funded)(struct flow *flow);
static struct udp_socket *by_cookie;
static struct side *by_flow;
static struct udp_socket *due;
static struct timer wake_timer = {.ring = wake_those_due};
static struct timer look_timer = {.ring = look_at_all};

static void make_due(struct udp_socket *udp)
{
    if (udp->is_due)
        return;
    udp->is_due = true;
    udp->next_due = due;
    due = udp;
    timer_set(&wake_timer, 0);
}

static void wake_those_due(void)
{
    struct udp_socket *next = due;
    due = NULL;
    while (next) {
        struct udp_socket *udp = next;
        next = udp->next_due;
        udp->is_due = udp->is_held = false;
        blocked_calls_wake_all(udp->cookie);
    }
}

static void on_funded(struct flow *flow)
{
    struct side *side;
    HASH_FIND_PTR(by_flow, &flow, side);
    if (!side) {
        on_other_funded(flow);
        return;
    }
    attribution_note_flow(&side->udp->attribution, flow);
    if (side->udp->is_held)
        make_due(side->udp);
}

void udp_sockets_open(struct throttle *throttle)
{
    limits = throttle;
    on_other_funded = throttle->refiller.on_funded;
    throttle->refiller.on_funded = on_funded;
}

struct udp_socket *udp_socket_find(uint64_t cookie)
{
    struct udp_socket *udp;
    HASH_FIND(hh, by_cookie, &cookie, sizeof cookie, udp);
    return udp;
}

static void udp_socket_free(struct udp_socket *udp)
{
    for (struct side *side = udp->side; side < udp->side + DIRECTIONS; side++) {
        flow_cancel(&side->flow);
        if (side->hh.tbl && by_flow)
            HASH_DEL(by_flow, side);
    }
    if (udp->hh.tbl && by_cookie)
        HASH_DEL(by_cookie, udp);
    neighbours_forget(udp);
    delayed_sends_close(udp);
    attribution_close(&udp->attribution);
    route_close(udp->route);
    free(udp);
}

struct udp_socket *udp_socket_new(const struct notification *notification)
{
    struct udp_socket *udp = calloc(1, sizeof *udp);
    if (!udp)
        return NULL;
    udp->cookie = notification->cookie;
    udp->is_ipv6 = socket_get(notification->socket, SOL_SOCKET, SO_DOMAIN) == AF_INET6;
    udp->route = route_open(limits);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct side *side = &udp->side[direction];
        flow_init(&side->flow, &udp->route->chain[direction], direction);
        side->udp = udp;
        side->key = &side->flow;
        HASH_ADD_PTR(by_flow, key, side);
    }
    HASH_ADD(hh, by_cookie, cookie, sizeof udp->cookie, udp);
    if (udp->hh.tbl && udp->side[UP].hh.tbl && udp->side[DOWN].hh.tbl)
        return udp;
    udp_socket_free(udp);
    return NULL;
}

void udp_socket_touch(struct udp_socket *udp, const struct notification *notification)
{
    if (route_is_stale(udp->route))
        udp->route = route_renew(udp->route, &udp->side[UP].flow, &udp->side[DOWN].flow);
    udp->holder =
        (struct holder){caller_process(notification->thread), (int)notification->argument[0]};
    attribution_assign(&udp->attribution, udp->holder.process);
    kept_copy_stir(udp->cookie);
    udp->checked_ns = clock_now_ns();
    timer_set(&look_timer, udp->checked_ns + LOOK_BUSY_NS);
}

struct dice udp_socket_dice(struct udp_socket *udp, enum chance chance)
{
    if (!udp->has_dice)
        udp->dice = paths_next_dice(TRANSPORT_UDP);
    udp->has_dice = true;
    return dice_for(udp->dice, chance);
}

bool udp_socket_needs_peer(const struct udp_socket *udp)
{
    return udp->route->needs_peer || paths_are_slow();
}

// A datagram to be sent must fit the quota whole. One that has come is paid for bit by bit.
static enum payment pay_run(struct side *side, const struct endpoint *peer, uint64_t bytes)
{
    struct route *route = side->udp->route;
    enum direction direction = side->flow.direction;
    if (peer->transport == TRANSPORT_UDP)
        route_aim(route, &side->flow, peer, PEER_ROLE_UNKNOWN);
    while (bytes > 0) {
        struct permit permit;
        if (route_acquire(route, &side->flow, bytes, direction == UP, &permit) == QUOTA_SPENT)
            return PAYMENT_REFUSED;
        uint64_t permitted = permit.bytes;
        route_settle(route, direction, &permit, permitted);
        if (permitted == 0)
            return PAYMENT_PENDING;
        attribution_count(&side->udp->attribution, route, direction, permitted);
        auto_watch(route, direction, -1, permitted);
        side->paid_bytes += permitted;
        bytes -= permitted;
    }
    return PAYMENT_MADE;
}

static enum payment pay_batch(struct side *side, const struct batch *batch)
{
    enum payment payment = PAYMENT_MADE;
    uint64_t end = 0;
    for (unsigned i = 0; i < batch->count && payment == PAYMENT_MADE; i++) {
        end += batch->runs[i].bytes;
        if (paths_are_slow() && neighbour_is_client(side->udp, &batch->runs[i].peer))
            side->paid_bytes = max_u64(side->paid_bytes, end);
        else if (end > side->paid_bytes)
            payment = pay_run(side, &batch->runs[i].peer, end - side->paid_bytes);
    }
    return payment;
}

// Calls take turns, since one for another peer would take the flow out of its queue.
static bool is_anothers_turn(const struct side *side, const struct notification *notification)
{
    struct notification asker = {.listener = side->asker_listener, .id = side->asker};
    return side->has_asker && asker.id != notification->id && notification_is_waiting(&asker);
}

enum payment side_pay(struct side *side, const struct notification *notification,
                      const struct batch *batch)
{
    struct udp_socket *udp = side->udp;
    enum payment payment = PAYMENT_PENDING;
    if (!is_anothers_turn(side, notification)) {
        payment = pay_batch(side, batch);
        attribution_note_flow(&udp->attribution, &side->flow);
        if (side->has_asker && payment != PAYMENT_PENDING && udp->is_held)
            make_due(udp);
        side->has_asker = payment == PAYMENT_PENDING;
        side->asker = notification->id;
        side->asker_listener = notification->listener;
    }
    udp->is_held |= payment == PAYMENT_PENDING;
    return payment;
}

static void run_up_debt(struct side *side, uint64_t bytes)
{
    struct permit permit = flow_borrow(&side->flow, bytes);
    route_hold_quota(side->udp->route, DOWN, 1, false, &permit);
    route_settle(side->udp->route, DOWN, &permit, bytes);
    attribution_count(&side->udp->attribution, side->udp->route, DOWN, bytes);
}

void udp_socket_count_received(struct udp_socket *udp, int socket)
{
    struct side *side = &udp->side[DOWN];
    uint64_t bytes = udp->reading != 0 ? inbox_count(socket, &udp->reading) : 0;
    uint64_t covered = min_u64(bytes, side->paid_bytes);
    side->paid_bytes -= covered;
    if (bytes > covered)
        run_up_debt(side, bytes - covered);
}

static bool awaits_last_count(const struct udp_socket *udp)
{
    return udp->reading != 0 && !udp->may_linger;
}

// For a socket that has had no call for a while. One that has moved gets a new record if need be.
static void check(struct udp_socket *udp, int64_t now_ns)
{
    int socket = holder_borrow(&udp->holder, udp->cookie);
    if (socket < 0) {
        udp_socket_free(udp);
        return;
    }
    udp->checked_ns = now_ns;
    udp_socket_count_received(udp, socket);
    if (awaits_last_count(udp)) {
        inbox_stop_counting(socket);
        udp->reading = 0;
    }
    close_and_clear(&socket);
    timer_set(&look_timer, now_ns + LOOK_IDLE_NS);
}

static void look_at_all(void)
{
    int64_t now_ns = clock_now_ns();
    struct udp_socket *udp;
    struct udp_socket *next;
    HASH_ITER (hh, by_cookie, udp, next) {
        int64_t quiet_ns = awaits_last_count(udp) ? LOOK_BUSY_NS : LOOK_IDLE_NS;
        if (udp->is_held)
            make_due(udp);
        if (delayed_sends_is_busy(udp))
            udp->checked_ns = now_ns;
        if (udp->is_due || now_ns < udp->checked_ns + quiet_ns)
            timer_set(&look_timer, max_i64(udp->checked_ns + quiet_ns, now_ns + LOOK_BUSY_NS));
        else
            check(udp, now_ns);
    }
}
