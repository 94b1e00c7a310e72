#include "cli/relay/tcp/accept.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/time.h>
#include <unistd.h>

#include "cli/relay/tcp/accept_queue.h"
#include "cli/relay/tcp/buffers.h"
#include "cli/relay/tcp/close_guard.h"
#include "cli/relay/tcp/closed_backlog.h"
#include "cli/relay/tcp/pump.h"
#include "cli/relay/tcp/transit.h"
#include "cli/relay/trap/blocked_calls.h"
#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/options.h"
#include "cli/sys/credentials.h"
#include "cli/sys/process.h"
#include "core/os/inside.h"

#define ACCEPT_TIMEOUT_US 20000
#define LINK_DELAY_NS (NS_PER_MS / 4)
#define BACKLOG_DELAY_NS (5 * NS_PER_MS)

static void on_arrival(struct io_handler *handler, uint32_t events);

static struct lookout listeners = {.handler = {on_arrival}};
static bool last_had_no_room;

static void interrupt(int number)
{
    (void)number;
}

void accept_open(void)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
}

static void on_arrival(struct io_handler *handler, uint32_t events)
{
    uint64_t cookie;
    (void)handler;
    (void)events;
    if (lookout_next(&listeners, &cookie))
        blocked_calls_wake(cookie);
}

// A process outside the relay may share a blocking listener and take the connection first. Its
// O_NONBLOCK is not the relay's to change, so a timer ends the wait.
static int accept_without_waiting(int listener, union address *peer)
{
    static const struct itimerval timeout = {{0, ACCEPT_TIMEOUT_US}, {0, ACCEPT_TIMEOUT_US}};
    static const struct itimerval off;
    socklen_t size = sizeof *peer;
    bool blocks = socket_blocks(listener);
    if (blocks)
        setitimer(ITIMER_REAL, &timeout, NULL);
    int fd = accept4(listener, &peer->any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    int error = errno == EINTR ? EAGAIN : errno;
    if (blocks)
        setitimer(ITIMER_REAL, &off, NULL);
    errno = error;
    return fd;
}

// All else is made first, so that the connection stays queued if the relay has no room for it.
static bool take_connection(struct connection *connection, const struct notification *notification)
{
    struct end *outer = &connection->end[OUTER];
    int family = socket_get(notification->socket, SOL_SOCKET, SO_DOMAIN);
    connection->peer.any.sa_family = (sa_family_t)family;
    connection->guard =
        process_make_socket(notification->thread, family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (connection->guard < 0)
        return false;
    buffers_follow_listener(notification->socket, connection->guard);
    connection->end[INNER].fd =
        link_start(&connection->link, connection->guard, &connection->peer, false);
    if (connection->end[INNER].fd < 0)
        return false;
    outer->fd = accept_without_waiting(notification->socket, &connection->peer);
    return outer->fd >= 0;
}

static bool prepare(struct connection *connection, int listener)
{
    struct end *outer = &connection->end[OUTER];
    socket_local_address(outer->fd, &connection->local);
    socket_set(outer->fd, SOL_SOCKET, SO_RCVLOWAT, 1);
    socket_set(outer->fd, IPPROTO_TCP, TCP_CORK, 0);
    connection_turn_inside(connection, inside_of(connection->route->throttle, outer->fd, listener));
    connection_aim(connection, PEER_IS_CLIENT);
    if ((errno = transit_begin_accept(connection)) != 0)
        return false;
    buffers_adopt(outer, listener);
    options_copy_for_accept(listener, connection->guard);
    errno = ECONNABORTED;
    return connection_register(connection) && pump_link(connection);
}

// The listener's next connection, with a socket for the program. NULL with errno set.
static struct connection *take_next(const struct notification *notification)
{
    struct pollfd ask = {.fd = notification->socket, .events = POLLIN};
    while (poll(&ask, 1, 0) == 1) {
        struct connection *connection = connection_new(CONNECTION_UNCLAIMED);
        if (!connection)
            return NULL;
        struct connection *announced = NULL;
        bool is_taken = take_connection(connection, notification);
        bool is_bell = is_taken && accept_queue_answer_bell(&connection->peer, &announced);
        if (is_taken && !is_bell && prepare(connection, notification->socket))
            return connection;
        connection_close(connection, 0);
        if (!is_bell || announced)
            return announced;
    }
    errno = EAGAIN;
    return NULL;
}

// A connection in the accept queue has a bell in the listener's queue, which would promise one more
// if it stayed. So the queue moves up by one, and a connection that came before the bell takes it
// over.
static struct connection *take_oldest(const struct notification *notification)
{
    struct connection *waiting = accept_queue_take(notification->cookie);
    struct connection *next = take_next(notification);
    if (waiting && next)
        accept_queue_add(next, notification->cookie, false);
    return waiting ? waiting : next;
}

// Returns what the handler is to return. Unless that is CALL_IS_ANSWERED, nothing was handed over.
static int hand_over(struct notification *notification, struct connection *connection, int flags)
{
    int program = connection->guard;
    int error = link_connect_again(&connection->link, program);
    if (error == EALREADY)
        return CALL_IS_BLOCKED;
    link_stop_waiting(&connection->link, program);
    int result = notification->argument[1] == 0
                     ? 0
                     : notification_write_address(notification, notification->argument[1],
                                                  notification->argument[2], &connection->peer);
    if (result != 0)
        return result;
    ioctl(program, FIONBIO, &(int){(flags & SOCK_NONBLOCK) != 0});
    close_guard_note_linger(connection, socket_linger(program));
    pid_t process = caller_process(notification->thread);
    notification_release(notification); // the program may close its listener and bind anew
    int number = notification_answer_with_fd(notification, program, flags & SOCK_CLOEXEC);
    if (number < 0)
        return number;
    if (connection->closing != CLOSE_WAITS)
        caller_keep_copy(process, number, program);
    close_and_clear(&connection->guard);
    connection->step = notification->step;
    connection->holder = (struct holder){process, number};
    pump_start(connection);
    return CALL_IS_ANSWERED;
}

static int wait_for_connection(struct notification *notification)
{
    if (!socket_blocks(notification->socket))
        return -EAGAIN;
    if (!lookout_set(&listeners, notification->socket, EPOLLIN | EPOLLONESHOT,
                     notification->cookie))
        return -ENOMEM;
    return blocked_calls_add(notification, SO_RCVTIMEO, EAGAIN);
}

int accept_serve(struct notification *notification)
{
    int flags = notification->kind == CALL_ACCEPT4 ? (int)notification->argument[3] : 0;
    if ((flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) ||
        socket_get(notification->socket, SOL_SOCKET, SO_ACCEPTCONN) != 1)
        return CALL_PROCEEDS; // to the kernel's own refusal
    if (closed_backlog_is_full())
        return blocked_calls_delay(notification, BACKLOG_DELAY_NS);
    // Each try would move one more connection from the listener's queue into the relay.
    if (last_had_no_room && process_is_out_of_fds(notification->thread))
        return -EMFILE;
    close_guard_check_latest();
    struct connection *connection = take_oldest(notification);
    if (!connection)
        return errno == EAGAIN ? wait_for_connection(notification) : -errno;
    int result = hand_over(notification, connection, flags);
    last_had_no_room = result == -EMFILE;
    if (result != CALL_IS_ANSWERED)
        accept_queue_add(connection, notification->cookie, true);
    return result == CALL_IS_BLOCKED ? blocked_calls_delay(notification, LINK_DELAY_NS) : result;
}
