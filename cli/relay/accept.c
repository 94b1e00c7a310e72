#include "cli/relay/accept.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "cli/relay/buffers.h"
#include "cli/relay/options.h"
#include "cli/relay/parking.h"
#include "cli/relay/process.h"
#include "cli/relay/pump.h"

#define ACCEPT_GUARD_US 20000

static void on_arrival(struct io_handler *handler, uint32_t events);

static struct lookout listeners = {.handler = {on_arrival}};

static void interrupt(int number)
{
    (void)number;
}

bool accept_open(void)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    return lookout_open(&listeners);
}

static void on_arrival(struct io_handler *handler, uint32_t events)
{
    uint64_t cookie;
    (void)handler;
    (void)events;
    if (lookout_next(&listeners, &cookie))
        parking_wake(cookie);
}

// A process outside the relay may share a blocking listener and take the connection first. Its
// O_NONBLOCK is not the relay's to change, so a timer ends the wait.
static int accept_without_waiting(int listener, union address *peer)
{
    static const struct itimerval guard = {{0, ACCEPT_GUARD_US}, {0, ACCEPT_GUARD_US}};
    static const struct itimerval off;
    socklen_t size = sizeof *peer;
    bool blocks = socket_blocks(listener);
    if (blocks)
        setitimer(ITIMER_REAL, &guard, NULL);
    int fd = accept4(listener, &peer->any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (blocks)
        setitimer(ITIMER_REAL, &off, NULL);
    return fd;
}

static bool take_connection(struct connection *connection, int listener)
{
    struct end *outer = &connection->end[OUTER];
    outer->fd = accept_without_waiting(listener, &connection->peer);
    if (outer->fd < 0)
        return false;
    socket_local_address(outer->fd, &connection->local);
    socket_set(outer->fd, SOL_SOCKET, SO_RCVLOWAT, 1);
    socket_set(outer->fd, IPPROTO_TCP, TCP_CORK, 0);
    connection_aim(connection, address_port(&connection->local));
    buffers_adopt(outer, listener);
    return connection_register(connection);
}

// From here on the program has its descriptor, so a failure shows as a connection that was reset.
static void join(struct connection *connection, int listener, int program)
{
    struct link *link = &connection->link;
    bool is_taken = take_connection(connection, listener);
    socket_reset_on_close(connection->end[INNER].fd, true);
    bool is_linked = link_start(link, program, false) && pump_start(connection);
    link_stop_waiting(link, program);
    if (is_linked)
        link_connect_again(link, program);
    options_copy_for_accept(listener, program);
    if (!is_taken || !is_linked)
        connection_close(connection, 0);
}

// The descriptor goes to the program before the connection leaves the listener's queue, so that it
// stays there if the program has no room for one.
static int hand_over(struct notification *notification, struct connection *connection, int program,
                     int flags)
{
    int inner = link_prepare(&connection->link, program, &connection->peer);
    connection->end[INNER].fd = inner;
    int room_for_outer = inner < 0 ? -1 : dup(inner);
    int number = room_for_outer < 0
                     ? -errno
                     : notification_give_fd(notification, program, flags & SOCK_CLOEXEC);
    close_and_clear(&room_for_outer);
    if (number < 0) {
        connection_close(connection, 0);
        return number;
    }
    join(connection, notification->socket, program);
    if (notification->argument[1] != 0)
        notification_write_address(notification, notification->argument[1],
                                   notification->argument[2], &connection->peer);
    return number;
}

static int accept_one(struct notification *notification, int flags)
{
    int family = socket_get(notification->socket, SOL_SOCKET, SO_DOMAIN);
    int program =
        process_make_socket(notification->thread, family, SOCK_STREAM | (flags & SOCK_NONBLOCK), 0);
    if (program < 0)
        return -errno;
    int result = -ENOMEM;
    struct connection *connection = connection_new();
    if (connection) {
        connection->peer.any.sa_family = (sa_family_t)family;
        result = hand_over(notification, connection, program, flags);
    }
    close_and_clear(&program);
    return result;
}

// While there is still a way to refuse.
static int check_address_buffer(struct notification *notification)
{
    int room = 0;
    char first = 0;
    if (notification->argument[1] == 0)
        return 0;
    int result = notification_read(notification, notification->argument[2], &room, sizeof room);
    if (result != 0)
        return result;
    return room < 0 ? -EINVAL
                    : notification_read(notification, notification->argument[1], &first, room > 0);
}

int accept_serve(struct notification *notification)
{
    struct pollfd ask = {.fd = notification->socket, .events = POLLIN};
    int flags = notification->kind == CALL_ACCEPT4 ? (int)notification->argument[3] : 0;
    if ((flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) ||
        socket_get(notification->socket, SOL_SOCKET, SO_ACCEPTCONN) != 1)
        return CALL_PROCEEDS; // to the kernel's own refusal
    if (poll(&ask, 1, 0) == 1) {
        int result = check_address_buffer(notification);
        return result != 0 ? result : accept_one(notification, flags);
    }
    if (!socket_blocks(notification->socket))
        return -EAGAIN;
    if (!lookout_set(&listeners, notification->socket, EPOLLIN | EPOLLONESHOT,
                     notification->cookie))
        return -ENOMEM;
    return parking_add(notification, SO_RCVTIMEO, EAGAIN);
}
