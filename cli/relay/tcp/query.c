#include "cli/relay/tcp/query.h"

#include <errno.h>
#include <string.h>

#include "cli/relay/job/unlimited.h"
#include "cli/relay/tcp/buffers.h"
#include "cli/relay/tcp/close_guard.h"
#include "cli/relay/tcp/connection.h"
#include "cli/relay/trap/blocked_calls.h"
#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/nesting.h"
#include "cli/relay/trap/options.h"
#include "cli/relay/udp/udp.h"
#include "cli/sys/credentials.h"

#define RESET_LOOK_NS (NS_PER_MS / 2)
// The limit may hold the bytes before it. Each look follows a turn of the relay, however late.
#define RESET_LOOKS 40
#define OPTION_MAX_BYTES 4096
// In sendfile, the kernel's TLS queues records without pushing them and then waits for room, which
// never comes if fewer unsent bytes are allowed than fill a segment.
#define TLS_UNSENT_BYTES (128 * 1024)

static bool is_connected(int fd)
{
    union address peer;
    socklen_t size = sizeof peer;
    return getpeername(fd, &peer.any, &size) == 0;
}

// The relay never sees a socket arrive over a Unix socket, and this may be its first sign of one.
static int serve_stranger(const struct notification *notification)
{
    if (!nesting_is_relay(notification->thread) &&
        socket_kind(notification->socket) == SOCKET_TCP && is_connected(notification->socket) &&
        socket_is_in_own_namespace(notification->socket))
        unlimited_report(ESCAPE_INHERITED, notification->thread);
    udp_check_call(notification);
    return CALL_PROCEEDS;
}

// Programs ask for the peer to learn whether a reset has come. Without the relay it would have, if
// it has reached the outer socket or a program of the job has just closed with one.
static bool reset_is_near(struct connection *connection)
{
    if (connection->state != CONNECTION_OPEN ||
        !(close_guard_latest_is_resetting() || !is_connected(connection->end[OUTER].fd)))
        return false;
    connection_queue(connection);
    if (connection->reset_looks == RESET_LOOKS)
        return false;
    connection->reset_looks++;
    return true;
}

int query_serve_address(struct notification *notification)
{
    struct connection *connection = connection_find(notification->cookie);
    if (!connection)
        return serve_stranger(notification);
    bool wants_peer = notification->kind == CALL_GETPEERNAME;
    if (wants_peer && !is_connected(notification->socket))
        return -ENOTCONN;
    if (wants_peer && reset_is_near(connection))
        return blocked_calls_delay(notification, RESET_LOOK_NS);
    return notification_write_address(notification, notification->argument[1],
                                      notification->argument[2],
                                      wants_peer ? &connection->peer : &connection->local);
}

static int set_option(struct notification *notification, struct end *outer, int level, int name)
{
    char value[OPTION_MAX_BYTES];
    int size = (int)notification->argument[4];
    if (size < 0 || size > OPTION_MAX_BYTES)
        return -EINVAL;
    int result = notification_read(notification, notification->argument[3], value, size);
    if (result != 0)
        return result;
    process_match_capabilities(notification->thread);
    result = setsockopt(outer->fd, level, name, value, size) == 0 ? 0 : -errno;
    process_restore_capabilities();
    if (result == 0 && level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_RCVBUFFORCE))
        buffers_leave_to_program(outer);
    if (result == 0 && level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_SNDBUF))
        buffers_follow_program(outer->connection, name);
    return result;
}

static int set_linger(struct notification *notification, struct connection *connection)
{
    struct linger linger;
    if ((int)notification->argument[4] < (int)sizeof linger ||
        notification_read(notification, notification->argument[3], &linger, sizeof linger) != 0)
        return CALL_PROCEEDS;
    connection->holder =
        (struct holder){caller_process(notification->thread), (int)notification->argument[0]};
    close_guard_note_linger(connection, linger);
    return CALL_PROCEEDS;
}

static void repeat_error(uint64_t cookie)
{
    struct connection *connection = connection_find(cookie);
    if (connection)
        connection->error_is_unheard = true;
}

// The link can only be reset. The program hears why.
static int get_error(struct notification *notification, struct connection *connection)
{
    if (connection->error == 0 || (socket_get(notification->socket, SOL_SOCKET, SO_ERROR) <= 0 &&
                                   !connection->error_is_unheard))
        return 0;
    connection->error_is_unheard = false;
    notification->if_unheard = repeat_error;
    return connection->error;
}

static int get_option(struct notification *notification, struct connection *connection, int level,
                      int name)
{
    char value[OPTION_MAX_BYTES] = {0};
    int room = 0;
    int result = notification_read(notification, notification->argument[4], &room, sizeof room);
    if (result != 0 || room < 0)
        return result != 0 ? result : -EINVAL;
    socklen_t size = (socklen_t)min_u64(room, sizeof value);
    if (level == SOL_SOCKET && name == SO_ERROR) {
        int error = get_error(notification, connection);
        size = (socklen_t)min_u64(size, sizeof error);
        memcpy(value, &error, size);
    } else if (getsockopt(connection->end[OUTER].fd, level, name, value, &size) != 0) {
        return -errno;
    }
    return notification_write(notification, notification->argument[3], value,
                              min_u64(size, min_u64(room, sizeof value)), notification->argument[4],
                              size);
}

// Otherwise the program's socket has the right one, and the kernel gives it.
static bool has_own_error(const struct connection *connection)
{
    return connection->state == CONNECTION_DIALING || connection->error != 0;
}

int query_serve_option(struct notification *notification)
{
    struct connection *connection = connection_find(notification->cookie);
    int level = (int)notification->argument[1];
    int name = (int)notification->argument[2];
    if (!connection)
        return CALL_PROCEEDS;
    if (notification->kind == CALL_SETSOCKOPT && level == SOL_SOCKET && name == SO_LINGER)
        return set_linger(notification, connection);
    if (notification->kind == CALL_SETSOCKOPT && level == IPPROTO_TCP && name == TCP_ULP)
        socket_set(notification->socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, TLS_UNSENT_BYTES);
    bool is_real = option_is_real(level, name) && connection->end[OUTER].fd >= 0;
    if (notification->kind == CALL_SETSOCKOPT)
        return is_real ? set_option(notification, &connection->end[OUTER], level, name)
                       : CALL_PROCEEDS;
    if (is_real || (level == SOL_SOCKET && name == SO_ERROR && has_own_error(connection)))
        return get_option(notification, connection, level, name);
    return CALL_PROCEEDS;
}
