#include "cli/relay/udp/udp_socket.h"

#include <stdlib.h>

#include "cli/clock.h"
#include "cli/relay/loop/loop.h"
#include "cli/relay/trap/blocked_calls.h"
#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/kept_copies.h"
#include "cli/relay/udp/delayed_sends.h"
#include "cli/relay/udp/inbox.h"
#include "cli/relay/udp/neighbours.h"
#include "core/os/auto_watch.h"
#include "core/throttle/route_permit.h"

// No event tells that a call was withdrawn, a quota has come free or a socket was closed.
#define LOOK_BUSY_NS (50 * NS_PER_MS)
#define LOOK_IDLE_NS NS_PER_S

static void wake_those_due(void);
static void look_at_all(void);

static struct throttle *limits;
static void (*on_other_funded)(struct flow *flow);
static struct account *by_cookie;
static struct side *by_flow;
static struct account *due;
static struct timer wake_timer = {.ring = wake_those_due};
static struct timer look_timer = {.ring = look_at_all};

static void make_due(struct account *account)
{
    if (account->is_due)
        return;
    account->is_due = true;
    account->next_due = due;
    due = account;
    timer_set(&wake_timer, 0);
}

static void wake_those_due(void)
{
    struct account *next = due;
    due = NULL;
    while (next) {
        struct account *account = next;
        next = account->next_due;
        account->is_due = account->is_held = false;
        parking_wake_all(account->cookie);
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
    tab_note_flow(&side->account->tab, flow);
    if (side->account->is_held)
        make_due(side->account);
}

void accounts_open(struct throttle *throttle)
{
    limits = throttle;
    on_other_funded = throttle->refiller.on_funded;
    throttle->refiller.on_funded = on_funded;
}

struct account *account_find(uint64_t cookie)
{
    struct account *account;
    HASH_FIND(hh, by_cookie, &cookie, sizeof cookie, account);
    return account;
}

static void account_free(struct account *account)
{
    for (struct side *side = account->side; side < account->side + DIRECTIONS; side++) {
        flow_cancel(&side->flow);
        if (side->hh.tbl && by_flow)
            HASH_DEL(by_flow, side);
    }
    if (account->hh.tbl && by_cookie)
        HASH_DEL(by_cookie, account);
    neighbours_forget(account);
    post_close(account);
    tab_close(&account->tab);
    route_close(account->route);
    free(account);
}

struct account *account_new(const struct notification *notification)
{
    struct account *account = calloc(1, sizeof *account);
    if (!account)
        return NULL;
    account->cookie = notification->cookie;
    account->is_ipv6 = socket_get(notification->socket, SOL_SOCKET, SO_DOMAIN) == AF_INET6;
    account->route = route_open(limits);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct side *side = &account->side[direction];
        flow_init(&side->flow, &account->route->chain[direction], direction);
        side->account = account;
        side->key = &side->flow;
        HASH_ADD_PTR(by_flow, key, side);
    }
    HASH_ADD(hh, by_cookie, cookie, sizeof account->cookie, account);
    if (account->hh.tbl && account->side[UP].hh.tbl && account->side[DOWN].hh.tbl)
        return account;
    account_free(account);
    return NULL;
}

void account_touch(struct account *account, const struct notification *notification)
{
    if (route_is_stale(account->route))
        account->route =
            route_renew(account->route, &account->side[UP].flow, &account->side[DOWN].flow);
    account->holder =
        (struct holder){caller_process(notification->thread), (int)notification->argument[0]};
    tab_assign(&account->tab, account->holder.process);
    spare_stir(account->cookie);
    account->checked_ns = clock_now_ns();
    timer_set(&look_timer, account->checked_ns + LOOK_BUSY_NS);
}

struct dice account_dice(struct account *account, enum chance chance)
{
    if (!account->has_dice)
        account->dice = paths_next_dice(TRANSPORT_UDP);
    account->has_dice = true;
    return dice_for(account->dice, chance);
}

bool account_needs_peer(const struct account *account)
{
    return account->route->needs_peer || paths_are_slow();
}

// A datagram to be sent must fit the quota whole. One that has come is paid for bit by bit.
static enum payment pay_run(struct side *side, const struct endpoint *peer, uint64_t bytes)
{
    struct route *route = side->account->route;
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
        tab_count(&side->account->tab, route, direction, permitted);
        auto_watch(route, direction, -1);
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
        if (paths_are_slow() && neighbour_is_client(side->account, &batch->runs[i].peer))
            side->paid_bytes = max_u64(side->paid_bytes, end);
        else if (end > side->paid_bytes)
            payment = pay_run(side, &batch->runs[i].peer, end - side->paid_bytes);
    }
    return payment;
}

// Calls take turns, since one for another peer would take the flow out of its queue.
static bool is_anothers_turn(const struct side *side, const struct notification *notification)
{
    return side->has_asker && side->asker != notification->id &&
           notification_is_waiting(&(struct notification){.id = side->asker});
}

enum payment side_pay(struct side *side, const struct notification *notification,
                      const struct batch *batch)
{
    struct account *account = side->account;
    enum payment payment = PAYMENT_PENDING;
    if (!is_anothers_turn(side, notification)) {
        payment = pay_batch(side, batch);
        tab_note_flow(&account->tab, &side->flow);
        if (side->has_asker && payment != PAYMENT_PENDING && account->is_held)
            make_due(account);
        side->has_asker = payment == PAYMENT_PENDING;
        side->asker = notification->id;
    }
    account->is_held |= payment == PAYMENT_PENDING;
    return payment;
}

static void run_up_debt(struct side *side, uint64_t bytes)
{
    struct permit permit = flow_borrow(&side->flow, bytes);
    route_hold_quota(side->account->route, DOWN, 1, false, &permit);
    route_settle(side->account->route, DOWN, &permit, bytes);
    tab_count(&side->account->tab, side->account->route, DOWN, bytes);
}

void account_count_received(struct account *account, int socket)
{
    struct side *side = &account->side[DOWN];
    uint64_t bytes = account->reading != 0 ? inbox_count(socket, &account->reading) : 0;
    uint64_t covered = min_u64(bytes, side->paid_bytes);
    side->paid_bytes -= covered;
    if (bytes > covered)
        run_up_debt(side, bytes - covered);
}

static bool awaits_last_count(const struct account *account)
{
    return account->reading != 0 && !account->may_linger;
}

// For a socket that has had no call for a while. One that has moved gets a new account if need be.
static void check(struct account *account, int64_t now_ns)
{
    int socket = holder_borrow(&account->holder, account->cookie);
    if (socket < 0) {
        account_free(account);
        return;
    }
    account->checked_ns = now_ns;
    account_count_received(account, socket);
    if (awaits_last_count(account)) {
        inbox_stop_counting(socket);
        account->reading = 0;
    }
    close_and_clear(&socket);
    timer_set(&look_timer, now_ns + LOOK_IDLE_NS);
}

static void look_at_all(void)
{
    int64_t now_ns = clock_now_ns();
    struct account *account;
    struct account *next;
    HASH_ITER (hh, by_cookie, account, next) {
        int64_t quiet_ns = awaits_last_count(account) ? LOOK_BUSY_NS : LOOK_IDLE_NS;
        if (account->is_held)
            make_due(account);
        if (post_is_busy(account))
            account->checked_ns = now_ns;
        if (account->is_due || now_ns < account->checked_ns + quiet_ns)
            timer_set(&look_timer, max_i64(account->checked_ns + quiet_ns, now_ns + LOOK_BUSY_NS));
        else
            check(account, now_ns);
    }
}
