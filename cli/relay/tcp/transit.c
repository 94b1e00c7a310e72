#include "cli/relay/tcp/transit.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

#include "cli/clock.h"
#include "cli/relay/job/step.h"
#include "cli/relay/tcp/far_end.h"
#include "core/os/tcp_info.h"

// No event tells that an outage is over, or that the loss has fallen.
#define OUTAGE_LOOK_NS (10 * NS_PER_MS)
#define STALL_LOOK_NS (500 * NS_PER_MS)

#define PURPOSE_HANDSHAKE DIRECTIONS

static void look_at_blocked(void);

static struct timer outage_timer = {.ring = look_at_blocked};

static void on_alarm(struct alarm *alarm)
{
    connection_queue(CONTAINER_OF(alarm, struct transit, alarm)->connection);
}

static bool has_bytes_for_peer(const struct connection *connection)
{
    const struct end *inner = &connection->end[INNER];
    return connection->end[OUTER].error == 0 &&
           (transit_bytes(inner) > 0 || socket_unread_bytes(inner->fd) > 0);
}

static void take_reading(struct transit *transit)
{
    struct conditions before = transit->conditions;
    transit->now_ns = clock_now_ns();
    transit->conditions = path_conditions(transit->path);
    if (transit->conditions.loss_billionths < before.loss_billionths)
        for (int direction = UP; direction < DIRECTIONS; direction++)
            transit->opens_ns =
                min_i64(transit->opens_ns,
                        stream_end_stalls(&transit->stream[direction], &before, transit->now_ns));
    // Once its step is over, an outage holds up only a connection that has bytes to deliver.
    if (conditions_block(&transit->conditions) && !step_has_processes(transit->connection->step) &&
        !has_bytes_for_peer(transit->connection))
        transit->conditions = (struct conditions){0};
}

static struct patience patience_of(int socket)
{
    struct patience patience = {.user_timeout_ns =
                                    socket_get(socket, IPPROTO_TCP, TCP_USER_TIMEOUT) * NS_PER_MS,
                                .keeps_alive = socket_get(socket, SOL_SOCKET, SO_KEEPALIVE) == 1};
    if (patience.keeps_alive) {
        patience.idle_ns = socket_get(socket, IPPROTO_TCP, TCP_KEEPIDLE) * NS_PER_S;
        patience.interval_ns = socket_get(socket, IPPROTO_TCP, TCP_KEEPINTVL) * NS_PER_S;
        patience.probes = socket_get(socket, IPPROTO_TCP, TCP_KEEPCNT);
    }
    return patience;
}

// The real socket has the program's options, but its peer still answers.
static void endure_outage(struct transit *transit)
{
    struct connection *connection = transit->connection;
    struct silence *silence = &transit->silence;
    transit->gives_up_ns = NEVER_NS;
    if (!conditions_block(&transit->conditions)) {
        silence->began_ns = silence->sent_ns = NEVER_NS;
        return;
    }
    silence->began_ns = min_i64(silence->began_ns, transit->now_ns);
    if (has_bytes_for_peer(connection))
        silence->sent_ns = min_i64(silence->sent_ns, transit->now_ns);
    struct patience patience = patience_of(connection->end[OUTER].fd);
    transit->gives_up_ns = silence_deadline_ns(silence, &patience);
    if (transit->now_ns >= transit->gives_up_ns)
        connection_close(connection, ETIMEDOUT);
}

// The least that a crossing takes, so that a bound made of it leaves the jitter its full range.
static int64_t least_delay_ns(const struct transit *transit)
{
    return max_i64(transit->conditions.latency_ns - transit->conditions.jitter_ns, 0) / 2;
}

// The loss model runs on the whole round trip.
static void measure_path(struct transit *transit)
{
    struct tcp_sample sample;
    if (!tcp_info_read(transit->connection->end[OUTER].fd, &sample))
        return;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        transit->stream[direction].model.path_rtt_ns = sample.least_round_trip_us * INT64_C(1000);
}

static struct path path_of(const struct connection *connection)
{
    struct endpoint peer = {0};
    union address address = address_as_destination(&connection->peer);
    endpoint_from_sockaddr(&peer, &address.any, sizeof address, TRANSPORT_TCP);
    peer.port = address_port(connection->is_accepted ? &connection->local : &connection->peer);
    return path_to(&peer);
}

static int begin(struct connection *connection)
{
    if (connection->is_placed || !paths_are_slow())
        return 0;
    connection->is_placed = true;
    if (connection->is_accepted && far_end_claim(connection)) {
        connection_lift_limits(connection);
        return 0;
    }
    struct path path = path_of(connection);
    if (path.pools == 0)
        return 0;
    struct transit *transit = calloc(1, sizeof *transit);
    if (!transit || !alarm_open(&transit->alarm, on_alarm)) {
        free(transit);
        return ENOMEM;
    }
    connection->transit = transit;
    transit->connection = connection;
    transit->path = path;
    transit->dice = paths_next_dice(TRANSPORT_TCP);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        stream_init(&transit->stream[direction], &paths_store, dice_for(transit->dice, direction));
    if (connection->state != CONNECTION_DIALING)
        measure_path(transit);
    take_reading(transit);
    transit->silence = (struct silence){transit->now_ns, NEVER_NS, NEVER_NS};
    transit->gives_up_ns = NEVER_NS;
    return 0;
}

int transit_begin_dial(struct connection *connection)
{
    int error = begin(connection);
    return connection->transit && connection->transit->conditions.is_offline ? ENETUNREACH : error;
}

// The kernel has made the real handshake at once. A server hears from its client a crossing after
// the client's connect would have returned, and only then can it speak.
static void hold_for_handshake(struct transit *transit, enum direction from_client)
{
    struct conditions conditions = transit->conditions;
    if (conditions_block(&conditions))
        conditions.loss_billionths = 0;
    transit->opens_ns =
        transit->now_ns +
        tcp_model_handshake_ns(&conditions, dice_for(transit->dice, PURPOSE_HANDSHAKE));
    for (unsigned direction = UP; direction < DIRECTIONS; direction++)
        transit->stream[direction].first_ns =
            transit->opens_ns + (direction == from_client ? 1 : 2) * least_delay_ns(transit);
}

int transit_begin_accept(struct connection *connection)
{
    connection->is_accepted = true;
    int error = begin(connection);
    if (connection->transit)
        hold_for_handshake(connection->transit, DOWN);
    return error;
}

void transit_refresh(struct connection *connection)
{
    if (connection->transit)
        take_reading(connection->transit);
    else if (begin(connection) != 0)
        connection->error = ENOMEM;
    if (connection->transit)
        endure_outage(connection->transit);
}

bool transit_lets_open(struct transit *transit)
{
    take_reading(transit);
    bool is_blocked = conditions_block(&transit->conditions);
    if (transit->opens_ns == 0 && !is_blocked) {
        measure_path(transit);
        hold_for_handshake(transit, UP);
    }
    transit_plan(transit);
    return !is_blocked && transit->now_ns >= transit->opens_ns;
}

bool transit_lets_fail(struct transit *transit)
{
    if (transit->fails_ns == 0) {
        transit->fails_ns = transit->now_ns + least_delay_ns(transit);
        transit_plan(transit);
    }
    return !conditions_block(&transit->conditions) && transit->now_ns >= transit->fails_ns;
}

static int64_t earlier_to_come(const struct transit *transit, int64_t next_ns, int64_t time_ns)
{
    return time_ns > transit->now_ns ? min_i64(next_ns, time_ns) : next_ns;
}

// What is due already waits for a socket, whose event brings the next turn.
void transit_plan(struct transit *transit)
{
    const struct connection *connection = transit->connection;
    int64_t next_ns = earlier_to_come(transit, NEVER_NS, transit->fails_ns);
    if (connection->state == CONNECTION_DIALING)
        next_ns = earlier_to_come(transit, next_ns, transit->opens_ns);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        const struct stream *stream = &transit->stream[direction];
        next_ns = earlier_to_come(transit, next_ns, stream_due_ns(stream));
        if (connection->end[direction].may_read)
            next_ns = earlier_to_come(
                transit, next_ns, stream_room_ns(stream, &transit->conditions, transit->now_ns));
    }
    if (next_ns != NEVER_NS && transit->conditions.loss_billionths > 0)
        next_ns = min_i64(next_ns, transit->now_ns + STALL_LOOK_NS);
    if (conditions_block(&transit->conditions)) {
        next_ns = transit->gives_up_ns;
        timer_set(&outage_timer, transit->now_ns + OUTAGE_LOOK_NS);
    }
    alarm_set(&transit->alarm, next_ns);
}

static void look_at_blocked(void)
{
    struct connection *connection;
    int64_t now_ns = clock_now_ns();
    DL_FOREACH (connections_live(), connection) {
        if (!transit_is_blocked(connection))
            continue;
        struct conditions conditions = path_conditions(connection->transit->path);
        if (conditions_block(&conditions))
            timer_set(&outage_timer, now_ns + OUTAGE_LOOK_NS);
        else
            connection_queue(connection);
    }
}

void transit_close(struct connection *connection)
{
    struct transit *transit = connection->transit;
    if (!transit)
        return;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        delay_line_cut(&transit->stream[direction].line, NULL);
    alarm_close(&transit->alarm);
    free(transit);
    connection->transit = NULL;
}

static struct stream *stream_of(const struct end *from)
{
    return &from->connection->transit->stream[from->flow.direction];
}

uint64_t transit_room(const struct end *from)
{
    const struct transit *transit = from->connection->transit;
    return stream_room(stream_of(from), &transit->conditions, transit->now_ns);
}

uint64_t transit_put(const struct end *from, struct offer offer)
{
    struct transit *transit = from->connection->transit;
    if (from->flow.direction == DOWN)
        transit->silence.heard_ns = transit->now_ns;
    // A limit lets a burst pass at once, where a link takes its time over every byte.
    stream_of(from)->link_rate =
        path_has_link(transit->path) ? chain_rate(flow_chain(&from->flow)) : RATE_UNLIMITED;
    size_t taken = stream_put(stream_of(from), &transit->conditions, transit->now_ns, offer);
    if (taken < offer.size)
        from->connection->error = ENOMEM;
    return taken;
}

void transit_put_end(const struct end *from)
{
    const struct transit *transit = from->connection->transit;
    stream_end(stream_of(from), &transit->conditions, transit->now_ns);
}

bool transit_has_arrivals(const struct end *from)
{
    const struct transit *transit = from->connection->transit;
    return stream_due_ns(stream_of(from)) <= transit->now_ns &&
           !conditions_block(&transit->conditions);
}

uint64_t transit_bytes(const struct end *from)
{
    return from->connection->transit ? stream_of(from)->line.bytes : 0;
}

bool transit_awaits_time(const struct connection *connection)
{
    return connection->transit && connection->transit->alarm.due_ns != NEVER_NS &&
           !transit_is_blocked(connection);
}

bool transit_is_blocked(const struct connection *connection)
{
    return connection->transit && conditions_block(&connection->transit->conditions);
}
