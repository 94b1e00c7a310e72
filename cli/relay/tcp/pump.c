#include "cli/relay/tcp/pump.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/relay/tcp/buffers.h"
#include "cli/relay/tcp/close_guard.h"
#include "cli/relay/tcp/inherited.h"
#include "cli/relay/tcp/transit.h"
#include "cli/sys/clock.h"
#include "core/os/auto_watch.h"
#include "core/os/nagle.h"
#include "core/os/name_answer.h"
#include "core/throttle/route_permit.h"

#define TURN_BYTES (256 * 1024)
#define TURN_PARCELS 64

static char *buffer;

bool pumps_open(void)
{
    return (buffer = malloc(max_u64(TURN_BYTES, LOAN_MAX_BYTES))) != NULL;
}

bool pump_link(struct connection *connection)
{
    struct end *inner = &connection->end[INNER];
    buffers_follow_earlier_choices(connection);
    return buffers_complete_link(inner) &&
           loop_add(inner->fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, &inner->handler);
}

void pump_start(struct connection *connection)
{
    connection->state = CONNECTION_OPEN;
    if (connection->closing == CLOSE_RESETS)
        close_guard_protect(connection);
    connection_queue(connection);
}

struct link_status pump_look_at_program(struct connection *connection)
{
    struct link_status status = link_status(&connection->link);
    if (!status.is_held && !connection->is_orphan) {
        // The kernel soon gives up on a closed socket that cannot send, so make room for its rest.
        if (status.unsent_bytes > 1) // the end of the stream counts as one
            buffers_make_room(&connection->end[INNER]);
        connection->is_orphan = true;
        connection->orphaned_ns = clock_now_ns();
    }
    return status;
}

static void note_failure(struct end *end, bool *may_go_on)
{
    if (errno == EAGAIN)
        *may_go_on = false;
    else if (end->error == 0)
        end->error = errno;
}

// A socket that is closed needs no end of stream, which would only leave it in TIME_WAIT.
static void pass_end_on(struct end *to)
{
    struct connection *connection = to->connection;
    if (to == &connection->end[INNER]) {
        bool has_ended = to->has_ended || socket_tcp_state(to->fd) == TCP_CLOSE_WAIT;
        if (connection->is_orphan || (has_ended && !pump_look_at_program(connection).is_held))
            return;
        connection->link.first_to_end = has_ended ? LINK_PROGRAM : LINK_RELAY;
    } else if (connection->loan && !connection->loan->is_shut_down) {
        return;
    }
    shutdown(to->fd, SHUT_WR);
}

static void exhaust(struct end *from, struct end *to)
{
    if (from->ends_cleanly)
        pass_end_on(to);
    from->is_exhausted = true;
    connection_stir(from->connection);
}

// A socket gives its error once, and the end of the stream after that. Only EPIPE says that the
// other side had finished sending before it went away.
static void look_for_end(struct end *from, struct end *to)
{
    ssize_t got = recv(from->fd, buffer, 1, MSG_PEEK);
    if (got > 0)
        return;
    if (got < 0)
        note_failure(from, &from->may_read);
    if (!from->may_read)
        return;
    from->ends_cleanly = got == 0 && (from->error == 0 || from->error == EPIPE);
    from->has_ended = from->is_drained = true;
    if (from->connection->transit)
        transit_put_end(from);
    else
        exhaust(from, to);
}

// Returns how many bytes need not be sent again.
static uint64_t pass_on(struct end *to, struct iovec *parts, unsigned count, int flags)
{
    uint64_t bytes = 0;
    if (to->flow.direction == INNER && !close_guard_allows_input(to->connection)) {
        while (count > 0)
            bytes += parts[--count].iov_len;
        return bytes;
    }
    flags |= MSG_NOSIGNAL | MSG_DONTWAIT;
    ssize_t sent = sendmsg(to->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count}, flags);
    if (sent < 0)
        note_failure(to, &to->may_write);
    return (uint64_t)max_i64(sent, 0);
}

static bool is_lent(const struct end *from)
{
    return from->connection->loan && from->flow.direction == OUTER;
}

// The small inner buffer lets the program's next bytes in only once it is empty, so its last ones
// would make a packet of their own. They wait for the rest of their turn, which follows at once.
static bool is_part_of_a_turn(struct end *from, size_t size)
{
    return from->flow.direction == INNER && size < SLICE_WORTHWHILE_BYTES &&
           LOAD_RELAXED(&from->flow.credit) > 0 && link_status(&from->connection->link).is_held_up;
}

static uint64_t copy(struct end *from, struct end *to, uint64_t bytes, uint64_t unread)
{
    if (is_lent(from))
        return close_guard_allows_input(from->connection)
                   ? loan_extend(from->connection, bytes, buffer)
                   : 0;
    if (from->flow.direction == OUTER && address_port(&from->connection->peer) == DNS_PORT)
        name_answer_peek(from->fd, true, clock_now_ns);
    ssize_t count = recv(from->fd, buffer, bytes, MSG_PEEK);
    if (count <= 0)
        return 0;
    // A read stops short of urgent data, so its one byte can only come first.
    bool is_urgent = sockatmark(from->fd) == 1;
    size_t size = is_urgent ? 1 : (size_t)count;
    int flags = is_urgent ? MSG_OOB : is_part_of_a_turn(from, size) ? MSG_MORE : 0;
    uint64_t taken = from->connection->transit
                         ? transit_put(from, (struct offer){buffer, size, unread - size, is_urgent})
                         : pass_on(to, &(struct iovec){buffer, size}, 1, flags);
    if (taken > 0)
        recv(from->fd, buffer, taken, MSG_TRUNC);
    return taken;
}

// False if it has to wait for the quota.
static bool move(struct end *from, struct end *to, uint64_t unread)
{
    struct connection *connection = from->connection;
    uint64_t bytes = min_u64(unread, TURN_BYTES);
    if (connection->transit)
        bytes = min_u64(bytes, transit_room(from));
    struct permit permit;
    enum quota_answer answer = route_acquire(connection->route, &from->flow, bytes, false, &permit);
    if (answer == QUOTA_SPENT)
        connection->error = EDQUOT;
    if (answer != QUOTA_GRANTED) {
        connection_stir(connection);
        return false;
    }
    bool was_held = permit.bytes < bytes;
    if (from->flow.direction == INNER)
        buffers_fit(from, was_held);
    auto_watch_fit(connection->route, connection->end[OUTER].fd, bytes, &permit);
    uint64_t used = permit.bytes > 0 ? copy(from, to, min_u64(permit.bytes, bytes), unread) : 0;
    route_settle(connection->route, from->flow.direction, &permit, used);
    if (from->flow.direction == OUTER)
        buffers_note_read(from, used, was_held);
    if (used > 0) {
        attribution_count(&connection->attribution, connection->route, from->flow.direction, used);
        auto_watch(connection->route, from->flow.direction, connection->end[OUTER].fd, used);
        from->moved_bytes += used;
        from->last_moved_bytes = used;
        connection->progress_ns = clock_now_ns();
    }
    return true;
}

static bool can_write(const struct end *to)
{
    return to->may_write && to->error == 0;
}

// A side that does not read holds back the sender, also where the relay could store more.
static bool can_pump(const struct end *from, const struct end *to)
{
    const struct connection *connection = from->connection;
    return from->may_read && !from->is_drained && can_write(to) && connection->error == 0 &&
           !flow_is_waiting(&from->flow) && (!connection->transit || transit_room(from) > 0);
}

static bool can_deliver(const struct end *from, const struct end *to)
{
    return !from->is_exhausted && can_write(to) && transit_has_arrivals(from);
}

// Passes on what has crossed the slow network.
static void deliver(struct end *from, struct end *to)
{
    struct transit *transit = from->connection->transit;
    struct stream *stream = &transit->stream[from->flow.direction];
    struct iovec parts[TURN_PARCELS];
    unsigned count = stream_arrived(stream, transit->now_ns, parts, COUNT_OF(parts));
    count = injection_slice(from, parts, count);
    if (count == 0) {
        exhaust(from, to);
    } else {
        uint64_t bytes = pass_on(to, parts, count, stream->line.head->is_urgent ? MSG_OOB : 0);
        if (bytes == 0)
            return;
        delay_line_take(&stream->line, bytes);
        if (to->flow.direction == OUTER && transit_cuts(from))
            nagle_push(to->fd);
    }
    from->connection->progress_ns = transit->now_ns;
}

static void take_turn(struct end *from, struct end *to)
{
    int unread = socket_unread_bytes(from->fd);
    uint64_t before = from->moved_bytes;
    if (unread == 0)
        look_for_end(from, to);
    else if (!move(from, to, (uint64_t)unread))
        return;
    else if (from->moved_bytes - before == (uint64_t)unread && !from->has_ended)
        from->may_read = false; // whatever comes next is a new event
    if (can_pump(from, to))
        connection_queue(from->connection);
}

// No event tells that the program has read, so the end stays readable while bytes are lent.
static void take_lending_turn(struct end *from, struct end *to)
{
    struct connection *connection = from->connection;
    struct loan *loan = connection->loan;
    uint64_t room = loan_room(connection);
    uint64_t before = loan->lent_bytes;
    if (room > 0 && loan->paid_bytes > 0) {
        loan->paid_bytes -= copy(from, to, min_u64(room, loan->paid_bytes), room);
    } else if (room > 0) {
        move(from, to, room);
    } else if (loan_is_over(connection)) {
        from->ends_cleanly = from->error == 0;
        from->is_drained = true;
        exhaust(from, to);
    } else {
        from->may_read = loan->lent_bytes > 0;
    }
    if (loan->lent_bytes > before)
        connection_queue(connection);
}

// What is delivered makes room for more.
static void take_slow_turn(struct end *from, struct end *to)
{
    if (can_deliver(from, to))
        deliver(from, to);
    if (can_pump(from, to))
        take_turn(from, to);
    if (can_deliver(from, to))
        connection_queue(from->connection);
}

void pump_advance(struct connection *connection)
{
    attribution_assign(&connection->attribution, connection->holder.process);
    for (struct end *from = connection->end; from < connection->end + DIRECTIONS; from++) {
        struct end *to = end_opposite(from);
        if (connection->transit)
            take_slow_turn(from, to);
        else if (can_pump(from, to))
            (is_lent(from) ? take_lending_turn : take_turn)(from, to);
    }
    if (connection->transit)
        transit_plan(connection->transit);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        attribution_note_flow(&connection->attribution, &connection->end[direction].flow);
}
