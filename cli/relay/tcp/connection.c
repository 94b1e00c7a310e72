#include "cli/relay/tcp/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

#include "cli/relay/job/step.h"
#include "cli/relay/tcp/transit.h"
#include "cli/sys/clock.h"
#include "core/os/inside.h"

// A program may still ask about a socket whose connection is over.
#define CLOSED_KEPT 4096

static struct throttle *limits;
static bool (*advance_one)(struct connection *connection);
static struct connection *by_cookie;
static struct connection *live;
static struct connection *closed;
static unsigned live_count, closed_count;
static struct connection *queue;
static struct connection **queue_tail = &queue;

static bool is_live(const struct connection *connection)
{
    return connection->state != CONNECTION_FAILED && connection->state != CONNECTION_ENDED;
}

void connection_queue(struct connection *connection)
{
    if (connection->is_queued || !is_live(connection))
        return;
    connection->is_queued = true;
    connection->next_queued = NULL;
    *queue_tail = connection;
    queue_tail = &connection->next_queued;
}

static void on_funded(struct flow *flow)
{
    connection_queue(CONTAINER_OF(flow, struct end, flow)->connection);
}

void connections_open(struct throttle *throttle, bool (*advance)(struct connection *connection))
{
    limits = throttle;
    limits->refiller.on_funded = on_funded;
    advance_one = advance;
}

struct connection *connections_live(void)
{
    return live;
}

struct connection *connections_closed(void)
{
    return closed;
}

unsigned connections_count(void)
{
    return live_count;
}

bool connections_have_work(void)
{
    return queue != NULL;
}

static void plan_look(struct connection *connection)
{
    if (is_live(connection))
        alarm_set_look(&connection->look, connection->stirred_ns);
}

static void on_look(struct alarm *look)
{
    struct connection *connection = CONTAINER_OF(look, struct connection, look);
    connection->look_is_due = true;
    connection_queue(connection);
}

void connection_stir(struct connection *connection)
{
    connection->stirred_ns = clock_now_ns();
    plan_look(connection);
}

// Only here, where no event and no turn can still refer to them.
static void free_oldest_closed(void)
{
    while (closed_count > CLOSED_KEPT && closed && !closed->is_queued) {
        struct connection *oldest = closed;
        connection_disown(oldest);
        DL_DELETE(closed, oldest);
        closed_count--;
        free(oldest);
    }
}

static bool advance_under_present_limits(struct connection *connection)
{
    if (route_is_stale(connection->route)) {
        connection->route =
            route_renew(connection->route, &connection->end[UP].flow, &connection->end[DOWN].flow);
        connection_aim(connection, connection->role);
    }
    return advance_one(connection);
}

void connections_advance(void)
{
    struct connection *next = queue;
    queue = NULL;
    queue_tail = &queue;
    while (next) {
        struct connection *connection = next;
        next = connection->next_queued;
        connection->is_queued = false;
        if (is_live(connection) && advance_under_present_limits(connection) &&
            !alarm_is_set(&connection->look))
            plan_look(connection);
        connection->look_is_due = false;
    }
    free_oldest_closed();
}

struct connection *connection_find(uint64_t cookie)
{
    struct connection *connection;
    HASH_FIND(hh, by_cookie, &cookie, sizeof cookie, connection);
    return connection;
}

void connection_disown(struct connection *connection)
{
    if (connection->is_findable && by_cookie)
        HASH_DEL(by_cookie, connection);
    connection->is_findable = false;
}

void end_collect_error(struct end *end)
{
    int error = socket_get(end->fd, SOL_SOCKET, SO_ERROR);
    if (end->error == 0 && error > 0)
        end->error = error;
}

static void on_events(struct io_handler *handler, uint32_t events)
{
    struct end *end = CONTAINER_OF(handler, struct end, handler);
    if (!is_live(end->connection))
        return;
    if ((events & EPOLLERR) && !(end->connection->loan && end->flow.direction == OUTER))
        end_collect_error(end);
    end->may_read |= (events & (EPOLLIN | EPOLLHUP | EPOLLERR)) != 0;
    end->may_write |= (events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
    end->has_ended |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    connection_queue(end->connection);
}

struct connection *connection_new(enum connection_state state)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return NULL;
    connection->look.ring = on_look;
    connection->state = state;
    connection->step = step_attended();
    connection->guard = connection->link.muffler = -1;
    connection->route = route_open(limits);
    connection->began_ns = connection->stirred_ns = connection->progress_ns = clock_now_ns();
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct end *end = &connection->end[direction];
        end->handler.ready = on_events;
        end->connection = connection;
        end->fd = -1;
        flow_init(&end->flow, &connection->route->chain[direction], direction);
    }
    DL_APPEND(live, connection);
    live_count++;
    return connection;
}

void connection_aim(struct connection *connection, enum peer_role role)
{
    struct endpoint peer;
    if (!endpoint_from_sockaddr(&peer, &connection->peer.any, sizeof connection->peer,
                                TRANSPORT_TCP))
        return;
    connection->role = role;
    if (role == PEER_IS_CLIENT)
        peer.port = address_port(&connection->local);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        route_aim(connection->route, &connection->end[direction].flow, &peer, role);
}

void connection_turn_inside(struct connection *connection, struct inside inside)
{
    if (inside.pools != 0)
        connection->route = route_turn_inside(connection->route, &connection->end[UP].flow,
                                              &connection->end[DOWN].flow, inside);
}

void connection_lift_limits(struct connection *connection)
{
    connection_turn_inside(connection, (struct inside){UINT8_MAX, true});
}

void connections_expect_listener(int fd)
{
    if (socket_kind(fd) == SOCKET_TCP)
        inside_note_listener(limits, fd);
}

bool connection_register(struct connection *connection)
{
    HASH_ADD(hh, by_cookie, link.cookie, sizeof connection->link.cookie, connection);
    connection->is_findable = connection->hh.tbl != NULL;
    struct end *outer = &connection->end[OUTER];
    if (!connection->loan)
        socket_prepare_for_relay(outer->fd);
    errno = ENOMEM;
    return connection->is_findable &&
           loop_add(outer->fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, &outer->handler);
}

void connection_close(struct connection *connection, int error)
{
    int saved = errno;
    for (struct end *end = connection->end; end < connection->end + DIRECTIONS; end++) {
        flow_cancel(&end->flow);
        if (end->fd >= 0)
            loop_forget(end->fd); // an outer relay may have a copy, which would keep the entry
    }
    link_close(&connection->link, &connection->end[INNER].fd);
    close_and_clear(&connection->end[OUTER].fd);
    close_and_clear(&connection->guard);
    close_and_clear(&connection->link.muffler);
    attribution_close(&connection->attribution);
    alarm_cancel(&connection->look);
    transit_close(connection);
    free(connection->loan);
    connection->loan = NULL;
    route_close(connection->route);
    connection->error = error;
    connection->state = connection->state == CONNECTION_OPEN ? CONNECTION_ENDED : CONNECTION_FAILED;
    DL_DELETE(live, connection);
    live_count--;
    DL_APPEND(closed, connection);
    closed_count++;
    errno = saved;
}
