#include "cli/relay/tcp/close_guard.h"

#include <errno.h>
#include <utlist.h>

#include "cli/relay/tcp/buffers.h"
#include "cli/relay/tcp/inherited.h"
#include "cli/relay/tcp/pump.h"
#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/kept_copies.h"
#include "cli/restart/restart.h"
#include "cli/sys/process.h"

// With this much in the inner socket, the limit is holding the writer back.
#define BACKLOG_BYTES (16 * 1024)

static uint64_t latest_cookie;
static uint64_t resetting_cookie; // the latest to be given a linger time of 0

// An edge-triggered program can get a stale event only by a narrow race. That is a risk worth
// taking when its data is at stake, but not on every request.
static bool may_guard(const struct connection *connection)
{
    if (connection->holder.process == 0 || connection->closing == CLOSE_WAITS)
        return false;
    enum epoll_habit habit = caller_epoll_habit(connection->holder.process);
    return habit == EPOLL_HARMLESS ||
           (habit == EPOLL_EDGES && socket_unread_bytes(connection->end[INNER].fd) > BACKLOG_BYTES);
}

static bool borrow(struct connection *connection)
{
    connection->guard = holder_borrow(&connection->holder, connection->link.cookie);
    return connection->guard >= 0;
}

static bool find_new_holder(struct connection *connection)
{
    struct link_status status = pump_look_at_program(connection);
    return status.is_held && holder_search(&connection->holder, status.inode);
}

static bool take_guard(struct connection *connection)
{
    if (!may_guard(connection) ||
        !(borrow(connection) ||
          (find_new_holder(connection) && may_guard(connection) && borrow(connection))))
        return false;
    connection->is_exposed = false;
    latest_cookie = connection->link.cookie;
    connection_stir(connection);
    return true;
}

static void expose(struct connection *connection)
{
    buffers_widen(&connection->end[INNER]);
    close_and_clear(&connection->guard);
    connection->is_exposed = true;
}

void close_guard_protect(struct connection *connection)
{
    if (connection->guard < 0 && !connection->is_orphan && !take_guard(connection))
        expose(connection);
}

// A program that has ended its stream has nothing left to lose.
bool close_guard_allows_input(struct connection *connection)
{
    const struct end *inner = &connection->end[INNER];
    if (!inner->has_ended)
        close_guard_protect(connection);
    if (connection->guard < 0 && !connection->is_orphan && !inner->is_drained &&
        (inner->may_read || socket_unread_bytes(inner->fd) > 0))
        pump_look_at_program(connection);
    return !connection->is_orphan;
}

// The last close is the one that waits, and it must not be the relay's.
void close_guard_note_linger(struct connection *connection, struct linger linger)
{
    bool was_guarded = connection->guard >= 0;
    connection->closing = CLOSE_RETURNS;
    if (linger.l_onoff)
        connection->closing = linger.l_linger == 0 ? CLOSE_RESETS : CLOSE_WAITS;
    if (connection->state != CONNECTION_OPEN)
        return;
    if (connection->closing == CLOSE_WAITS) {
        close_and_clear(&connection->guard);
        kept_copy_drop(connection->link.cookie);
    }
    if (was_guarded || connection->closing == CLOSE_RESETS)
        close_guard_protect(connection);
    if (connection->closing == CLOSE_RESETS)
        resetting_cookie = connection->link.cookie;
    connection_queue(connection);
}

static bool close_would_reset(const struct connection *connection)
{
    return connection->closing == CLOSE_RESETS || socket_unread_bytes(connection->guard) > 0 ||
           socket_unacknowledged_bytes(connection->end[INNER].fd) > 0;
}

static bool is_where_it_was(const struct connection *connection)
{
    int copy = holder_borrow(&connection->holder, connection->link.cookie);
    bool is_there = copy >= 0;
    close_and_clear(&copy);
    return is_there;
}

static uint64_t bytes_taken(const struct end *inner)
{
    return inner->moved_bytes + (uint64_t)socket_unread_bytes(inner->fd);
}

// Without a copy, only what the program's socket has had acknowledged is known to have left it.
static bool has_unsent_bytes(const struct connection *connection)
{
    if (connection->guard >= 0)
        return socket_unsent_bytes(connection->guard) > 0;
    if (link_status(&connection->link).unsent_bytes == 0)
        return false;
    socket_set(connection->end[INNER].fd, IPPROTO_TCP, TCP_QUICKACK, 1);
    return link_status(&connection->link).unsent_bytes > 0;
}

// Over loopback, the bytes have moved by the time that room is made. False if some are left.
static bool save(struct connection *connection)
{
    struct end *inner = &connection->end[INNER];
    if (has_unsent_bytes(connection)) {
        buffers_make_room(inner);
        if (has_unsent_bytes(connection))
            return false;
    }
    connection->saved_bytes = bytes_taken(inner);
    return true;
}

// Only closing the guard shows whether the socket was closed or has moved. A process that is ending
// holds it a moment longer, so it may yet count as exposed, with all its bytes saved.
static void rescue(struct connection *connection)
{
    if (!save(connection) && connection->end[INNER].error == 0)
        return;
    if (connection->loan)
        loan_settle(connection);
    close_and_clear(&connection->guard);
    if (pump_look_at_program(connection).is_held)
        close_guard_protect(connection);
}

void close_guard_advance(struct connection *connection)
{
    const struct end *inner = &connection->end[INNER];
    if (connection->guard < 0 && connection->is_exposed && inner->may_read && !inner->has_ended)
        take_guard(connection);
    if (connection->guard < 0)
        return;
    if (!connection->loan && (inner->has_ended || !close_would_reset(connection)))
        close_and_clear(&connection->guard);
    else if (!is_where_it_was(connection))
        rescue(connection);
    else if (caller_epoll_habit(connection->holder.process) == EPOLL_LEVELS)
        expose(connection);
}

void close_guard_expect_epoll(pid_t process)
{
    struct connection *connection;
    caller_expect_epoll(process);
    DL_FOREACH (connections_live(), connection) {
        if (connection->guard >= 0 && connection->holder.process == process)
            close_guard_advance(connection);
    }
}

static void expect_close(struct connection *connection)
{
    if (connection->state != CONNECTION_OPEN)
        return;
    if (connection->loan)
        loan_settle(connection);
    if (connection->guard < 0 && !connection->end[INNER].has_ended)
        save(connection);
}

void close_guard_expect_exit(pid_t process)
{
    struct connection *connection;
    DL_FOREACH (connections_live(), connection) {
        if (connection->holder.process == process)
            expect_close(connection);
    }
}

static struct connection *find_by_holder(struct holder holder, uint32_t inode)
{
    struct connection *connection;
    DL_FOREACH (connections_live(), connection) {
        if (connection->holder.process == holder.process && connection->holder.fd == holder.fd &&
            link_status(&connection->link).inode == inode)
            break;
    }
    return connection;
}

// Only a socket is borrowed: closing a copy of a file could wait for a server of the job's.
void close_guard_expect_close(pid_t thread, int fd)
{
    uint32_t inode = process_socket_inode(thread, fd);
    int program = inode != 0 ? caller_copy_fd(thread, fd) : -1;
    uint64_t cookie = program >= 0 ? socket_cookie(program) : 0;
    struct connection *connection =
        program >= 0 || inode == 0
            ? connection_find(cookie)
            : find_by_holder((struct holder){caller_process(thread), fd}, inode);
    close_and_clear(&program);
    if (connection)
        expect_close(connection);
    kept_copy_drop(cookie);
}

void close_guard_check_latest(void)
{
    struct connection *connection = connection_find(latest_cookie);
    if (connection && connection->guard >= 0)
        connection_queue(connection);
}

bool close_guard_latest_is_resetting(void)
{
    struct connection *connection = connection_find(resetting_cookie);
    if (!connection || connection->state != CONNECTION_OPEN ||
        connection->closing != CLOSE_RESETS || is_where_it_was(connection))
        return false;
    connection_queue(connection);
    return true;
}

// EPIPE says that the stream had ended before the reset.
bool close_guard_has_failed(struct connection *connection)
{
    const struct end *inner = &connection->end[INNER];
    if (!connection->is_exposed || inner->error != ECONNRESET)
        return false;
    connection->is_exposed = false;
    return bytes_taken(inner) != connection->saved_bytes && buffers_were_full(inner);
}
