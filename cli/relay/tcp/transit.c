#include "cli/relay/tcp/transit.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

#include "cli/relay/job/host_names.h"
#include "cli/relay/job/step.h"
#include "cli/relay/tcp/far_end.h"
#include "cli/sys/clock.h"
#include "core/os/tcp_info.h"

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
    if (transit->conditions.loss_billionths[UP] < before.loss_billionths[UP] ||
        transit->conditions.loss_billionths[DOWN] < before.loss_billionths[DOWN])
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
static bool has_given_up(struct transit *transit)
{
    struct connection *connection = transit->connection;
    struct silence *silence = &transit->silence;
    transit->gives_up_ns = NEVER_NS;
    if (!conditions_block(&transit->conditions)) {
        silence->began_ns = silence->sent_ns = NEVER_NS;
        return false;
    }
    silence->began_ns = min_i64(silence->began_ns, transit->now_ns);
    if (has_bytes_for_peer(connection))
        silence->sent_ns = min_i64(silence->sent_ns, transit->now_ns);
    struct patience patience = patience_of(connection->end[OUTER].fd);
    transit->gives_up_ns = silence_deadline_ns(silence, &patience);
    return transit->now_ns >= transit->gives_up_ns;
}

int64_t transit_least_delay_ns(const struct transit *transit, enum direction way)
{
    const struct conditions *conditions = &transit->conditions;
    return max_i64(conditions_twice_ns(conditions, way) - conditions->jitter_ns, 0) / 2;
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
    if (!transit)
        return ENOMEM;
    transit->alarm.ring = on_alarm;
    connection->transit = transit;
    transit->connection = connection;
    transit->path = path;
    transit->dice = paths_next_dice(TRANSPORT_TCP);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        stream_init(&transit->stream[direction], &paths_store, direction,
                    dice_for(transit->dice, direction));
    if (connection->state != CONNECTION_DIALING)
        measure_path(transit);
    take_reading(transit);
    transit->silence = (struct silence){transit->now_ns, NEVER_NS, NEVER_NS};
    transit->gives_up_ns = NEVER_NS;
    injection_choose(transit);
    return 0;
}

int transit_begin_dial(struct connection *connection)
{
    int error = begin(connection);
    if (!connection->transit)
        return error;
    if (connection->transit->conditions.is_offline)
        return ENETUNREACH;
    if (injection_refuses(connection->transit))
        connection->end[OUTER].error = ECONNREFUSED;
    return 0;
}

// The kernel has made the real handshake at once. A server hears from its client a crossing after
// the client's connect would have returned, and only then can it speak.
static void hold_for_handshake(struct transit *transit, enum direction from_client)
{
    struct conditions conditions = transit->conditions;
    if (conditions_block(&conditions))
        conditions.loss_billionths[UP] = conditions.loss_billionths[DOWN] = 0;
    transit->opens_ns =
        transit->now_ns +
        tcp_model_handshake_ns(&conditions, dice_for(transit->dice, PURPOSE_HANDSHAKE));
    for (unsigned direction = UP; direction < DIRECTIONS; direction++)
        transit->stream[direction].first_ns =
            transit->opens_ns + transit_least_delay_ns(transit, from_client) +
            (direction == from_client ? 0 : transit_least_delay_ns(transit, direction));
}

int transit_begin_accept(struct connection *connection)
{
    connection->is_accepted = true;
    int error = begin(connection);
    if (!connection->transit)
        return error;
    hold_for_handshake(connection->transit, DOWN);
    if (injection_refuses(connection->transit))
        connection->error = ECONNRESET; // its connect has returned already
    return 0;
}

// Returns whether the connection is to be reset.
static bool follow_news(struct transit *transit)
{
    struct path before = transit->path;
    unsigned pool = 0;
    if (transit->is_counted && transit->news == paths_news())
        return false;
    transit->news = paths_news();
    transit->path = path_of(transit->connection);
    path_count_connection(transit->path, transit->is_counted ? &before : NULL);
    transit->is_counted = true;
    injection_choose(transit);
    if (path_reset_ns(transit->path, &pool) < transit->connection->began_ns)
        return false;
    path_count_fault(transit->path, pool);
    return true;
}

void transit_refresh(struct connection *connection)
{
    if (!connection->transit && begin(connection) != 0)
        connection->error = ENOMEM;
    struct transit *transit = connection->transit;
    if (!transit)
        return;
    bool is_reset = follow_news(transit);
    take_reading(transit);
    if (is_reset || has_given_up(transit))
        connection_close(connection, is_reset ? ECONNRESET : ETIMEDOUT);
    else
        injection_advance(transit);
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
        const struct connection *connection = transit->connection;
        bool goes_up = connection->error ? connection->is_accepted : !connection->end[OUTER].error;
        transit->fails_ns = transit->now_ns + transit_least_delay_ns(transit, goes_up ? UP : DOWN);
        transit_plan(transit);
    }
    return !conditions_block(&transit->conditions) && transit->now_ns >= transit->fails_ns &&
           !injection_hides_failure(transit->connection);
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
    else
        next_ns = earlier_to_come(transit, next_ns, injection_advance(transit));
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        const struct stream *stream = &transit->stream[direction];
        next_ns = earlier_to_come(transit, next_ns, stream_due_ns(stream));
        if (connection->end[direction].may_read)
            next_ns = earlier_to_come(
                transit, next_ns, stream_room_ns(stream, &transit->conditions, transit->now_ns));
    }
    alarm_set(&transit->alarm,
              conditions_block(&transit->conditions) ? transit->gives_up_ns : next_ns);
}

void transits_follow_pools(void)
{
    static struct timer timer = {.ring = transits_follow_pools};
    static uint32_t known_news;
    struct connection *connection;
    if (!connections_live())
        return;
    int64_t period_ns = paths_news_period_ns();
    if (period_ns > 0)
        timer_set(&timer, clock_now_ns() + period_ns);
    uint32_t news = paths_news();
    if (news == known_news)
        return;
    known_news = news;
    host_names_follow_file();
    DL_FOREACH (connections_live(), connection)
        connection_queue(connection);
}

void transit_close(struct connection *connection)
{
    struct transit *transit = connection->transit;
    if (!transit)
        return;
    if (connection->state == CONNECTION_DIALING)
        path_count_failed_connect(transit->path);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        delay_line_cut(&transit->stream[direction].line, NULL);
    alarm_cancel(&transit->alarm);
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
    stream_of(from)->trace = path_trace(transit->path, from->flow.direction);
    return min_u64(stream_room(stream_of(from), &transit->conditions, transit->now_ns),
                   injection_room(from));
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
    path_count_bytes(transit->path, from->connection->route, from->flow.direction, taken);
    return taken;
}

void transit_put_end(const struct end *from)
{
    const struct transit *transit = from->connection->transit;
    struct stream *stream = stream_of(from);
    int64_t delay_ns = injection_delay_end_ns(from);
    stream_end(stream, &transit->conditions, transit->now_ns);
    if (delay_ns > 0)
        stream->end_ns =
            max_i64(stream->end_ns, stream->line.tail ? stream->line.tail->due_ns : 0) + delay_ns;
}

bool transit_has_arrivals(const struct end *from)
{
    const struct transit *transit = from->connection->transit;
    return stream_due_ns(stream_of(from)) <= transit->now_ns &&
           !conditions_block(&transit->conditions) && !injection_holds_arrivals(from);
}

bool transit_cuts(const struct end *from)
{
    const struct stream *stream = stream_of(from);
    return stream->trace || stream->link_rate != RATE_UNLIMITED || stream->line.head;
}

uint64_t transit_bytes(const struct end *from)
{
    return from->connection->transit ? stream_of(from)->line.bytes : 0;
}

bool transit_awaits_time(const struct connection *connection)
{
    return connection->transit && alarm_is_set(&connection->transit->alarm) &&
           !transit_is_blocked(connection);
}

bool transit_is_blocked(const struct connection *connection)
{
    return connection->transit && conditions_block(&connection->transit->conditions);
}
