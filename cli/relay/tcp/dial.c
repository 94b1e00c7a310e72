#include "cli/relay/tcp/dial.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <utlist.h>

#include "cli/relay/job/host_names.h"
#include "cli/relay/job/proxies.h"
#include "cli/relay/job/unlimited.h"
#include "cli/relay/tcp/buffers.h"
#include "cli/relay/tcp/close_guard.h"
#include "cli/relay/tcp/closed_backlog.h"
#include "cli/relay/tcp/pump.h"
#include "cli/relay/tcp/transit.h"
#include "cli/relay/trap/blocked_calls.h"
#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/kept_copies.h"
#include "cli/relay/trap/options.h"
#include "cli/sys/credentials.h"
#include "core/os/inside.h"
#include "core/throttle/route_permit.h"

static struct retries *budget;

void dial_open(struct retries *retries)
{
    budget = retries;
}

static void end_attempt(struct connection *connection, int error)
{
    if (budget)
        retry_end(budget, &connection->attempt, error);
}

// The program gave up, or its socket timed out just before the real one.
static void abandon(struct connection *connection)
{
    if (budget)
        retry_abandon(budget, &connection->attempt);
    connection_close(connection, 0);
    blocked_calls_wake(connection->link.cookie);
}

static void give_back(const struct connection *connection, int program)
{
    options_give_back(connection->end[OUTER].fd, program);
}

static void fail(struct connection *connection, int program)
{
    if (program >= 0) {
        give_back(connection, program);
        shutdown(program, SHUT_RDWR);
    } else if (link_status(&connection->link).is_held) {
        link_complete(&connection->link, connection->end[INNER].fd); // in order to reset it
    }
    connection_close(connection, connection->end[OUTER].error);
}

static void succeed(struct connection *connection)
{
    // A connect to 0.0.0.0, for one, ends up at another address.
    union address peer;
    if (socket_peer_address(connection->end[OUTER].fd, &peer))
        connection->peer = peer;
    connection_aim(connection, PEER_IS_SERVER);
    if (pump_link(connection))
        pump_start(connection);
    else
        connection_close(connection, errno);
}

// EINPROGRESS, 0 or the reason. A connection that was reset a moment after it opened did open.
static int outcome(struct end *outer)
{
    struct pollfd ask = {.fd = outer->fd, .events = POLLOUT};
    if (poll(&ask, 1, 0) != 1)
        return EINPROGRESS;
    if (ask.revents & POLLERR)
        end_collect_error(outer);
    return outer->error == ECONNRESET || outer->error == EPIPE ? 0 : outer->error;
}

// As the program is to see it.
static int progress(struct connection *connection)
{
    int error = outcome(&connection->end[OUTER]);
    if (error != EINPROGRESS && connection->transit && !transit_lets_open(connection->transit))
        return EINPROGRESS;
    return error == 0 && closed_backlog_holds_back(connection) ? EINPROGRESS : error;
}

bool dial_advance(struct connection *connection)
{
    int error = progress(connection);
    if (error == EINPROGRESS) {
        if (!connection->look_is_due || link_status(&connection->link).is_held)
            return true;
        abandon(connection);
        return false;
    }
    end_attempt(connection, error);
    // A copy would keep the socket in the program's epoll set after its close, so none is held
    // while success wakes the program. If it has been closed, its port may be another's by now.
    if (error == 0 && link_status(&connection->link).is_held)
        succeed(connection);
    else if (error == 0)
        connection_close(connection, 0);
    int program = holder_borrow(&connection->holder, connection->link.cookie);
    if (error != 0)
        fail(connection, program);
    else if (program >= 0)
        link_stop_waiting(&connection->link, program);
    close_and_clear(&program);
    blocked_calls_wake(connection->link.cookie);
    return false;
}

static struct endpoint endpoint_of_peer(const struct connection *connection)
{
    struct endpoint peer;
    endpoint_from_sockaddr(&peer, &connection->peer.any, sizeof connection->peer, TRANSPORT_TCP);
    return peer;
}

// EINPROGRESS, or why it cannot even start. One that a fault refuses never goes out.
static int start_outer(struct connection *connection, const struct notification *notification,
                       socklen_t size)
{
    struct end *outer = &connection->end[OUTER];
    outer->fd = process_make_socket_like(notification->socket, SOCK_STREAM | SOCK_NONBLOCK);
    if (outer->fd < 0)
        return errno;
    options_copy_for_connect(notification->socket, outer->fd);
    struct throttle *throttle = connection->route->throttle;
    struct endpoint peer = endpoint_of_peer(connection);
    inside_note_caller(throttle, connection->route->inside, outer->fd, &peer);
    buffers_before_connect(outer);
    if (!options_copy_binding(notification->socket, outer->fd) ||
        (outer->error == 0 && connect(outer->fd, &connection->peer.any, size) != 0 &&
         errno != EINPROGRESS))
        return errno;
    socket_local_address(outer->fd, &connection->local);
    struct inside late = {0};
    if (connection->route->inside.pools == 0)
        late = inside_find_late_listener(throttle, outer->fd, &peer);
    if (late.pools != 0) {
        connection_turn_inside(connection, late);
        connection_aim(connection, PEER_IS_SERVER);
    }
    return EINPROGRESS;
}

static bool start_link(struct connection *connection, int program, bool refuse)
{
    int inner = link_start(&connection->link, program, &connection->local, refuse);
    connection->end[INNER].fd = inner;
    return inner >= 0 && connection_register(connection);
}

// A program that gives up and tries again at once must meet the budget as a retry. It usually gets
// the same descriptor number again.
static void notice_abandoned(int program_fd)
{
    struct connection *connection;
    struct connection *next;
    DL_FOREACH_SAFE (connections_live(), connection, next) {
        if (connection->state == CONNECTION_DIALING && connection->is_findable &&
            connection->holder.fd == program_fd && !link_status(&connection->link).is_held)
            abandon(connection);
    }
}

// 0 if the connect may go out.
static int admit(struct connection *connection)
{
    struct endpoint peer = endpoint_of_peer(connection);
    host_names_follow_file();
    connection_turn_inside(connection, inside_find_listener(connection->route->throttle, &peer));
    if (connection->route->needs_peer)
        proxies_learn_from(connection->holder.process);
    connection_aim(connection, PEER_IS_SERVER);
    if (route_quota_is_spent(connection->route, UP))
        return EDQUOT;
    int error = transit_begin_dial(connection);
    if (error != 0 || !budget)
        return error;
    notice_abandoned(connection->holder.fd);
    return retry_begin(budget, &connection->attempt, &peer);
}

// Returns 0 if the program's socket is now connecting, connected, or has an error pending.
static int start(struct connection *connection, const struct notification *notification,
                 socklen_t size)
{
    int program = notification->socket;
    int error = start_outer(connection, notification, size);
    if (error != EINPROGRESS) {
        end_attempt(connection, error);
        return error;
    }
    error = progress(connection);
    close_guard_note_linger(connection, socket_linger(program));
    if (!start_link(connection, program, error == ECONNREFUSED)) {
        error = errno;
        end_attempt(connection, ECANCELED);
        give_back(connection, program);
        return error;
    }
    if (error == EINPROGRESS) {
        connection_stir(connection);
        return 0;
    }
    end_attempt(connection, error);
    if (error == 0) {
        succeed(connection);
        link_stop_waiting(&connection->link, program);
    } else if (error == ECONNREFUSED) {
        give_back(connection, program);
        connection_close(connection, error);
    } else {
        fail(connection, program);
    }
    return 0;
}

static int disconnect(struct connection *connection, int program)
{
    connection_disown(connection);
    kept_copy_drop(connection->link.cookie);
    if (connection->state == CONNECTION_DIALING) {
        give_back(connection, program);
        abandon(connection);
    }
    return CALL_PROCEEDS;
}

// Returns the error that was pending, as connect does, and leaves the socket free for another try.
static int take_failure(struct connection *connection, int program)
{
    int pending = socket_get(program, SOL_SOCKET, SO_ERROR);
    (void)connect(program, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
    socket_get(program, SOL_SOCKET, SO_ERROR);
    connection_disown(connection);
    return pending > 0 && connection->error != 0 ? connection->error : pending;
}

static void repeat_start(uint64_t cookie)
{
    struct connection *connection = connection_find(cookie);
    if (connection)
        connection->start_is_unheard = true;
}

static int say_started(struct notification *notification, struct connection *connection)
{
    connection->start_is_unheard = false;
    notification->if_unheard = repeat_start;
    return -EINPROGRESS;
}

// What connect says about an attempt that has begun. `busy` is its word for "not yet".
static int report(struct notification *notification, struct connection *connection, int busy)
{
    if (connection->state == CONNECTION_DIALING)
        return socket_blocks(notification->socket)
                   ? blocked_calls_add(notification, SO_SNDTIMEO, busy)
                   : -busy;
    if (connection->state == CONNECTION_FAILED) {
        int pending = take_failure(connection, notification->socket);
        int error = connection->error ? connection->error : pending;
        return error > 0 ? -error : -ECONNABORTED;
    }
    // The kernel takes no notice of the address now, and no signal can part its answer from its
    // work.
    if (notification->kind != CALL_CONNECT || socket_tcp_state(notification->socket) != TCP_CLOSE)
        return CALL_PROCEEDS;
    int error = link_connect_again(&connection->link, notification->socket);
    if (error != 0 && error != EISCONN)
        connection_disown(connection);
    return -error;
}

static int dial(struct notification *notification, const union address *peer, socklen_t size)
{
    struct connection *connection = connection_new(CONNECTION_DIALING);
    if (!connection)
        return -ENOMEM;
    connection->peer = *peer;
    connection->holder =
        (struct holder){caller_process(notification->thread), (int)notification->argument[0]};
    close_guard_check_latest();
    caller_keep_copy(notification->thread, connection->holder.fd, notification->socket);
    int error = admit(connection);
    if (error == 0)
        error = start(connection, notification, (socklen_t)min_u64(size, sizeof *peer));
    if (error != 0) {
        connection_disown(connection);
        connection_close(connection, error);
        return -error;
    }
    return socket_blocks(notification->socket) ? report(notification, connection, EINPROGRESS)
                                               : say_started(notification, connection);
}

// Both kinds of message header begin with the address's pointer and its size.
static int read_peer(struct notification *notification, union address *peer, int *size)
{
    unsigned first = notification->kind == CALL_SENDTO ? 4 : 1;
    uint64_t pointer = notification->argument[first];
    *size = (int)notification->argument[first + 1];
    if (notification->kind == CALL_SENDMSG || notification->kind == CALL_SENDMMSG) {
        uint32_t words[3];
        int result = notification_read(notification, pointer, words, sizeof words);
        if (result != 0)
            return result;
        pointer = notification->abi->narrow ? words[0] : (uint64_t)words[1] << 32 | words[0];
        *size = (int)words[notification->abi->narrow ? 1 : 2];
    }
    return notification_read_address(notification, pointer, *size, peer);
}

int dial_serve(struct notification *notification)
{
    union address peer;
    int size = 0;
    struct connection *connection = connection_find(notification->cookie);
    if (connection && notification->deadline_ns != 0)
        return report(notification, connection, EALREADY);
    int result = read_peer(notification, &peer, &size);
    if (result != 0)
        return result;
    if (peer.any.sa_family == AF_UNSPEC)
        return connection ? disconnect(connection, notification->socket) : CALL_PROCEEDS;
    if (connection && connection->start_is_unheard && !socket_blocks(notification->socket))
        return say_started(notification, connection);
    if (connection && connection->state != CONNECTION_FAILED)
        return report(notification, connection, EALREADY);
    if (connection && (result = take_failure(connection, notification->socket)) > 0)
        return -result;
    if ((peer.any.sa_family != AF_INET && peer.any.sa_family != AF_INET6) ||
        socket_tcp_state(notification->socket) != TCP_CLOSE)
        return CALL_PROCEEDS; // to the kernel's own refusal
    if (socket_is_in_own_namespace(notification->socket))
        return dial(notification, &peer, size);
    unlimited_report(ESCAPE_NAMESPACE, notification->thread);
    return CALL_PROCEEDS;
}
