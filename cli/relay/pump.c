#include "cli/relay/pump.h"

#include <errno.h>

#include "cli/clock.h"
#include "cli/relay/buffers.h"
#include "cli/relay/guard.h"
#include "core/throttle/route_permit.h"

#define TURN_BYTES (256 * 1024)

static char buffer[TURN_BYTES];

bool pump_link(struct connection *connection)
{
    struct end *inner = &connection->end[INNER];
    buffers_fit(inner);
    return link_complete(&connection->link, inner->fd) &&
           loop_add(inner->fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, &inner->handler);
}

void pump_start(struct connection *connection)
{
    connection->state = CONNECTION_OPEN;
    if (connection->closing == CLOSE_RESETS)
        guard_protect(connection);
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
    }
    shutdown(to->fd, SHUT_WR);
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
    if (got == 0 && (from->error == 0 || from->error == EPIPE))
        pass_end_on(to);
    from->has_ended = from->is_exhausted = true;
    connection_stir(from->connection);
}

static uint64_t copy(struct end *from, struct end *to, uint64_t bytes)
{
    int flags = MSG_NOSIGNAL;
    ssize_t count = recv(from->fd, buffer, bytes, MSG_PEEK);
    if (count <= 0)
        return 0;
    // A read stops short of urgent data, so its one byte can only come first.
    if (sockatmark(from->fd) == 1) {
        count = 1;
        flags |= MSG_OOB;
    }
    if (from->flow.direction == UP || guard_allows_input(from->connection))
        count = send(to->fd, buffer, count, flags);
    if (count < 0) {
        note_failure(to, &to->may_write);
        return 0;
    }
    recv(from->fd, buffer, count, MSG_TRUNC);
    return count;
}

// False if it has to wait for the quota.
static bool move(struct end *from, struct end *to, uint64_t bytes)
{
    struct connection *connection = from->connection;
    struct permit permit;
    enum quota_answer answer = route_acquire(connection->route, &from->flow, bytes, false, &permit);
    if (answer == QUOTA_SPENT)
        connection->error = EDQUOT;
    if (answer != QUOTA_GRANTED) {
        connection_stir(connection);
        return false;
    }
    buffers_fit(from);
    uint64_t used = permit.bytes > 0 ? copy(from, to, permit.bytes) : 0;
    route_settle(connection->route, from->flow.direction, &permit, used);
    if (used > 0) {
        tab_count(&connection->tab, connection->route, from->flow.direction, used);
        from->moved_bytes += used;
        from->last_moved_bytes = used;
        connection->progress_ns = clock_now_ns();
    }
    return true;
}

static bool can_pump(const struct end *from, const struct end *to)
{
    return from->may_read && !from->is_exhausted && to->may_write && to->error == 0 &&
           from->connection->error != EDQUOT && !flow_is_waiting(&from->flow);
}

void pump_advance(struct connection *connection)
{
    tab_assign(&connection->tab, connection->holder.process);
    for (struct end *from = connection->end; from < connection->end + DIRECTIONS; from++) {
        struct end *to = end_opposite(from);
        if (!can_pump(from, to))
            continue;
        int unread = socket_unread_bytes(from->fd);
        uint64_t before = from->moved_bytes;
        if (unread == 0)
            look_for_end(from, to);
        else if (!move(from, to, min_u64(unread, TURN_BYTES)))
            continue;
        else if (from->moved_bytes - before == (uint64_t)unread && !from->has_ended)
            from->may_read = false; // whatever comes next is a new event
        if (can_pump(from, to))
            connection_queue(connection);
    }
    for (int direction = UP; direction < DIRECTIONS; direction++)
        tab_note_flow(&connection->tab, &connection->end[direction].flow);
}
