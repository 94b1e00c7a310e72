#include "cli/relay/tcp/inherited.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <utlist.h>

#include "cli/relay/job/path.h"
#include "cli/relay/job/unlimited.h"
#include "cli/relay/tcp/pump.h"
#include "cli/relay/trap/blocked_calls.h"
#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/options.h"
#include "cli/relay/trap/watched_numbers.h"
#include "cli/sys/credentials.h"
#include "core/os/tcp_info.h"

// Lent bytes are paid for, and most programs never read a connection that they inherit.
#define WINDOW_MIN_BYTES 4096

#define LINK_DELAY_NS (NS_PER_MS / 4)

// Bytes may arrive between the two questions. The end of the stream counts as one received.
static uint64_t read_position(int socket)
{
    struct tcp_sample before = {0};
    struct tcp_sample after = {0};
    for (;;) {
        bool has_ended = socket_has_ended(socket);
        tcp_info_read(socket, &before);
        uint64_t unread = (uint64_t)socket_unread_bytes(socket);
        tcp_info_read(socket, &after);
        if (before.received_bytes == after.received_bytes && has_ended == socket_has_ended(socket))
            return after.received_bytes - unread - has_ended;
    }
}

// What the program has read of the loan.
static uint64_t bytes_read(struct connection *connection)
{
    const struct end *inner = &connection->end[INNER];
    uint64_t unread = (uint64_t)socket_unsent_bytes(inner->fd);
    struct link_status program = link_status(&connection->link);
    connection->loan->is_shut_down |= program.is_held && program.has_ended;
    if (connection->guard >= 0) {
        unread += (uint64_t)socket_unread_bytes(connection->guard);
    } else if (program.is_held) {
        unread += program.unread_bytes;
    } else {
        end_collect_error(&connection->end[INNER]);
        if (inner->error != 0) // it was closed with an unknown part unread
            return 0;
    }
    return connection->loan->lent_bytes - min_u64(unread, connection->loan->lent_bytes);
}

// Another process has read what was lent, so the program must not get it too.
static void take_back(struct connection *connection, uint64_t read_bytes)
{
    struct loan *loan = connection->loan;
    int program = holder_borrow(&connection->holder, connection->link.cookie);
    uint64_t left = loan->lent_bytes;
    for (ssize_t got; left > 0 && (got = recv(program, NULL, left, MSG_TRUNC | MSG_DONTWAIT)) > 0;)
        left -= (uint64_t)got;
    if (read_bytes > 0 || (left > 0 && program >= 0))
        log_line(LEVEL_ERROR, "two processes have read from an inherited connection at once, and "
                              "some of its bytes have reached both");
    close_and_clear(&program);
    loan->paid_bytes += loan->lent_bytes - left;
    loan->lent_bytes = 0;
    loan->window_bytes = WINDOW_MIN_BYTES;
}

void loan_settle(struct connection *connection)
{
    struct loan *loan = connection->loan;
    struct end *outer = &connection->end[OUTER];
    uint64_t bytes = bytes_read(connection);
    if (loan->lent_bytes == 0)
        return;
    outer->may_read = true;
    if (read_position(outer->fd) != loan->position) {
        take_back(connection, bytes);
    } else if (bytes > 0) {
        recv(outer->fd, NULL, bytes, MSG_TRUNC | MSG_DONTWAIT);
        loan->lent_bytes -= bytes;
        loan->position += bytes;
        loan->window_bytes = min_u64(loan->window_bytes + bytes, LOAN_MAX_BYTES);
        connection_stir(connection);
    }
}

// Nothing shows as unread at urgent data, which a read passes over.
uint64_t loan_room(const struct connection *connection)
{
    const struct loan *loan = connection->loan;
    int outer = connection->end[OUTER].fd;
    uint64_t unread = (uint64_t)socket_unread_bytes(outer);
    if (unread == 0 && sockatmark(outer) == 1) {
        recv(outer, NULL, 0, MSG_DONTWAIT);
        unread = (uint64_t)socket_unread_bytes(outer);
    }
    unread = min_u64(unread, loan->window_bytes);
    return connection->is_orphan ? 0 : unread - min_u64(unread, loan->lent_bytes);
}

uint64_t loan_extend(struct connection *connection, uint64_t bytes, char buffer[LOAN_MAX_BYTES])
{
    struct loan *loan = connection->loan;
    struct end *inner = &connection->end[INNER];
    int outer = connection->end[OUTER].fd;
    if (loan->lent_bytes == 0)
        loan->position = read_position(outer);
    ssize_t got = recv(outer, buffer, loan->lent_bytes + bytes, MSG_PEEK | MSG_DONTWAIT);
    if (got <= (ssize_t)loan->lent_bytes || read_position(outer) != loan->position)
        return 0;
    ssize_t sent = send(inner->fd, buffer + loan->lent_bytes, (size_t)got - loan->lent_bytes,
                        MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno == EAGAIN)
        inner->may_write = false;
    else if (sent < 0)
        inner->error = errno;
    loan->lent_bytes += (uint64_t)max_i64(sent, 0);
    connection_stir(connection);
    return (uint64_t)max_i64(sent, 0);
}

// Reading the error would take it from the socket's other holders.
bool loan_is_over(struct connection *connection)
{
    struct end *outer = &connection->end[OUTER];
    if (!outer->has_ended || socket_unread_bytes(outer->fd) > 0 || connection->loan->lent_bytes > 0)
        return false;
    if (!socket_has_ended(outer->fd))
        outer->error = ECONNRESET;
    return true;
}

static bool make_link(struct connection *connection, struct notification *notification)
{
    struct end *outer = &connection->end[OUTER];
    outer->fd = notification->socket;
    outer->keeps_buffer = true;
    notification->socket = -1;
    socket_local_address(outer->fd, &connection->local);
    socket_peer_address(outer->fd, &connection->peer);
    bool is_server = address_port(&connection->local) < EPHEMERAL_PORT_MIN &&
                     address_port(&connection->peer) >= EPHEMERAL_PORT_MIN;
    connection_aim(connection, is_server ? PEER_IS_CLIENT : PEER_IS_SERVER);
    connection->guard = process_make_socket_like(outer->fd, SOCK_STREAM | SOCK_NONBLOCK);
    if (connection->guard < 0)
        return false;
    connection->end[INNER].fd =
        link_start(&connection->link, connection->guard, &connection->peer, false);
    options_copy_for_accept(outer->fd, connection->guard);
    return connection->end[INNER].fd >= 0 && connection_register(connection) &&
           pump_link(connection);
}

// A program may have one socket at several numbers. NULL if there is no room.
static struct connection *find_or_make(struct notification *notification)
{
    struct connection *connection;
    DL_FOREACH (connections_live(), connection) {
        if (connection->loan && connection->loan->cookie == notification->cookie &&
            connection->step == notification->step)
            return connection;
    }
    if (!(connection = connection_new(CONNECTION_UNCLAIMED)))
        return NULL;
    if ((connection->loan = malloc(sizeof *connection->loan))) {
        *connection->loan =
            (struct loan){.cookie = notification->cookie, .window_bytes = WINDOW_MIN_BYTES};
        if (make_link(connection, notification))
            return connection;
    }
    connection_close(connection, 0);
    return NULL;
}

// The guard stays for the connection's life, and tells what the program has read.
static int adopt(struct notification *notification)
{
    struct connection *connection = find_or_make(notification);
    if (!connection)
        return -ENOMEM;
    int program = connection->guard;
    int number = (int)notification->argument[0];
    bool is_first = connection->state == CONNECTION_UNCLAIMED;
    if (is_first && link_connect_again(&connection->link, program) == EALREADY)
        return blocked_calls_delay(notification, LINK_DELAY_NS);
    link_stop_waiting(&connection->link, program);
    ioctl(program, FIONBIO, &(int){!socket_blocks(connection->end[OUTER].fd)});
    int result = notification_replace_fd(notification, program, number, false);
    if (result >= 0 && is_first) {
        connection->holder = (struct holder){caller_process(notification->thread), number};
        caller_keep_copy(notification->thread, number, program);
        pump_start(connection);
    }
    caller_forget(notification->thread); // it is about to be another program
    return result < 0 ? result : 0;
}

// Sockets that listen or have yet to connect will come to the relay with their next call.
int inherited_serve(struct notification *notification)
{
    int fd = notification->socket;
    enum socket_kind kind = socket_kind(fd);
    int state = kind == SOCKET_TCP ? socket_tcp_state(fd) : 0;
    char upper_layer[16] = "";
    options_expect_any();
    if (kind == SOCKET_UDP && !number_is_watched((int)notification->argument[0]))
        unlimited_report(ESCAPE_UDP, 0);
    if (kind == SOCKET_UDP || kind == SOCKET_LOCAL ||
        socket_get(fd, SOL_SOCKET, SO_ACCEPTCONN) == 1 ||
        (state == TCP_CLOSE && socket_unread_bytes(fd) == 0))
        return 0;
    getsockopt(fd, IPPROTO_TCP, TCP_ULP, upper_layer, &(socklen_t){sizeof upper_layer});
    bool is_plain = kind == SOCKET_TCP && state != TCP_SYN_SENT && state != TCP_CLOSE &&
                    upper_layer[0] == '\0' && socket_is_in_own_namespace(fd) && !paths_are_slow();
    int result = is_plain ? adopt(notification) : -EOPNOTSUPP;
    if (result == CALL_IS_BLOCKED || result == 0 || result == -ESRCH)
        return result;
    unlimited_report(ESCAPE_INHERITED, 0);
    return 0;
}
