// Keeping UDP sockets at watched numbers, and saying so where that fails.
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "cli/relay/job/tunnel.h"
#include "cli/relay/job/unlimited.h"
#include "cli/relay/trap/nesting.h"
#include "cli/relay/trap/watched_numbers.h"
#include "cli/relay/udp/inbox.h"
#include "cli/relay/udp/udp.h"
#include "cli/sys/credentials.h"
#include "cli/sys/process.h"

static int let_stray(const struct notification *notification)
{
    unlimited_report(ESCAPE_UDP, notification->thread);
    return CALL_PROCEEDS;
}

int udp_serve_socket(struct notification *notification)
{
    int type = (int)notification->argument[1];
    if (nesting_is_relay(notification->thread))
        return CALL_PROCEEDS;
    int shares = process_shares(notification->thread, "ns/net");
    if (shares != 1) {
        // A namespace is given its devices by way of such a socket.
        if (shares != 0 || tunnel_way_out(notification->thread) != WAY_NONE)
            unlimited_report(shares == 0 ? ESCAPE_NAMESPACE : ESCAPE_HIDDEN, notification->thread);
        return CALL_PROCEEDS;
    }
    int fd = process_make_socket(notification->thread, (int)notification->argument[0], type, 0);
    if (fd < 0)
        return -errno;
    bool is_given = watched_numbers_give(notification, fd, 0, type & SOCK_CLOEXEC);
    close(fd);
    return is_given ? CALL_IS_ANSWERED : let_stray(notification);
}

// Of this network namespace: a process in another has had its warning.
static bool has_udp_socket(pid_t thread, int fd)
{
    return process_socket_is(thread, fd, "UDP") && process_shares(thread, "ns/net") == 1;
}

static bool is_watched_udp(const struct notification *notification, unsigned argument)
{
    int fd = (int)notification->argument[argument];
    return number_is_watched(fd) && has_udp_socket(notification->thread, fd);
}

// `close(0); dup(fd)` is an old way to say dup2.
static bool fills_standard_number(pid_t thread, int least)
{
    for (int fd = least; fd <= STDERR_FILENO; fd++) {
        if (number_use(thread, fd) == NUMBER_FREE)
            return true;
    }
    return false;
}

static int duplicate(struct notification *notification)
{
    bool is_fcntl = notification->kind == CALL_FCNTL;
    int least = is_fcntl ? (int)notification->argument[2] : 0;
    bool close_on_exec = is_fcntl && (int)notification->argument[1] == F_DUPFD_CLOEXEC;
    if (least < 0 || notification_open_socket(notification) != 0)
        return CALL_PROCEEDS;
    if (notification->kind != CALL_DUP2 &&
        (close_on_exec || !fills_standard_number(notification->thread, least)) &&
        watched_numbers_give(notification, notification->socket, least, close_on_exec))
        return CALL_IS_ANSWERED;
    inbox_stop_counting(notification->socket);
    return let_stray(notification);
}

bool udp_is_detour(enum call_kind kind)
{
    return kind >= CALL_DUP && kind <= CALL_SPLICE;
}

int udp_serve_detour(struct notification *notification)
{
    if (nesting_is_relay(notification->thread))
        return CALL_PROCEEDS;
    bool is_udp = is_watched_udp(notification, 0);
    if (notification->kind == CALL_SENDFILE || notification->kind == CALL_SPLICE) {
        if (is_udp || (notification->kind == CALL_SPLICE && is_watched_udp(notification, 2)))
            unlimited_report(ESCAPE_UDP_SPLICE, notification->thread);
        return CALL_PROCEEDS;
    }
    bool stays_watched =
        notification->kind == CALL_DUP2 && number_is_watched((int)notification->argument[1]);
    return is_udp && !stays_watched ? duplicate(notification) : CALL_PROCEEDS;
}

void udp_check_call(const struct notification *notification)
{
    if (socket_get(notification->socket, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP &&
        !nesting_is_relay(notification->thread))
        udp_check_descriptor(notification->thread, (int)notification->argument[0]);
}

void udp_check_descriptor(pid_t process, int fd)
{
    if (!number_is_watched(fd) && !unlimited_is_reported(ESCAPE_UDP) && has_udp_socket(process, fd))
        unlimited_report(ESCAPE_UDP, process);
}
