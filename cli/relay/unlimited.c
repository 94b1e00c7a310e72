// Programs open UDP sockets for name lookups, to ask for a route and to test for IPv6. None of that
// deserves a warning, so the relay makes each UDP socket itself and watches for a first datagram.
#include "cli/relay/unlimited.h"

#include <errno.h>
#include <string.h>

#include "cli/clock.h"
#include "cli/relay/caller.h"
#include "cli/relay/loop.h"
#include "cli/relay/options.h"
#include "cli/relay/process.h"
#include "core/base/base.h"
#include "core/base/log.h"
#include "core/base/text.h"

#define DNS_PORT 53
#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

// Closing a socket wipes out its events, so the relay keeps the newest ones open for a moment.
#define HELD_MAX 64
#define HOLD_NS (250 * NS_PER_MS)

static const char *const explanations[] = {
    [ESCAPE_UDP] = "uses UDP, which the relay does not limit",
    [ESCAPE_PROTOCOL] = "uses a protocol other than TCP, which the relay does not limit",
    [ESCAPE_INHERITED] = "has an inherited network socket, which the relay does not limit",
    [ESCAPE_IO_URING] = "uses io_uring: connections that it opens or accepts through a ring are "
                        "not limited",
    [ESCAPE_HIDDEN] = "cannot be inspected (it is not dumpable, or runs as another user): any "
                      "connections that it makes are not limited",
    [ESCAPE_NAMESPACE] = "is in another network namespace, where the relay does not limit it",
};

static void on_datagram(struct io_handler *handler, uint32_t events);
static void release_held(void);

static const char *command;
static unsigned reported;
static struct lookout udp_sockets = {.handler = {on_datagram}};
static struct timer hold_timer = {.ring = release_held};
static int held[HELD_MAX];
static unsigned held_count;

bool unlimited_is_reported(enum escape escape)
{
    return reported >> escape & 1;
}

void unlimited_open(const char *program)
{
    command = program;
}

static void close_held(void)
{
    while (held_count > 0)
        close_and_clear(&held[--held_count]);
}

void unlimited_report(enum escape escape, pid_t thread)
{
    char name[32] = "";
    char buffer[LOG_LINE_MAX];
    struct text line = text_in(buffer, sizeof buffer);

    if (unlimited_is_reported(escape))
        return;
    reported |= 1U << escape;
    if (thread != 0)
        process_name(thread, name, sizeof name);
    const char *who = name[0] ? name : command;
    text_add_quoted(&line, who, strlen(who));
    text_add_char(&line, ' ');
    text_add(&line, explanations[escape]);
    log_line(LEVEL_WARN, buffer);
    if (escape == ESCAPE_UDP) {
        lookout_close(&udp_sockets);
        close_held();
    }
}

// Sockets that listen or have yet to connect will come to the relay with their next call.
static bool escapes(int fd)
{
    enum socket_kind kind = socket_kind(fd);
    if (kind == SOCKET_LOCAL || socket_get(fd, SOL_SOCKET, SO_ACCEPTCONN) == 1)
        return false;
    return kind != SOCKET_TCP || socket_tcp_state(fd) != TCP_CLOSE;
}

static void inspect_inherited(pid_t process, int number, void *context)
{
    (void)context;
    int fd = process_socket_inode(process, number) != 0 ? caller_copy_fd(process, number) : -1;
    if (fd >= 0 && escapes(fd))
        unlimited_report(ESCAPE_INHERITED, 0);
    else if (fd >= 0 && socket_kind(fd) == SOCKET_TCP)
        options_expect_any();
    close_and_clear(&fd);
}

void unlimited_report_inherited(pid_t process)
{
    process_each_fd(process, inspect_inherited, NULL);
}

void unlimited_catch_up(void)
{
    uint64_t thread;
    if (!unlimited_is_reported(ESCAPE_UDP) && lookout_next(&udp_sockets, &thread))
        unlimited_report(ESCAPE_UDP, (pid_t)thread);
}

static void on_datagram(struct io_handler *handler, uint32_t events)
{
    (void)handler;
    (void)events;
    unlimited_catch_up();
}

static void release_held(void)
{
    unlimited_catch_up();
    close_held();
}

// Sending a datagram makes the socket writable anew, so both directions show as an edge. A new
// socket starts with one such edge, which is taken here. Any other is still there afterwards.
static bool watch_for_datagrams(int fd, pid_t thread)
{
    uint64_t first = 0;
    unlimited_catch_up();
    if (unlimited_is_reported(ESCAPE_UDP) ||
        !lookout_set(&udp_sockets, fd, EPOLLIN | EPOLLOUT | EPOLLET, (uint64_t)thread))
        return false;
    return lookout_next(&udp_sockets, &first);
}

static int make_udp_socket(struct notification *notification, int family, int type)
{
    if (held_count == HELD_MAX)
        release_held();
    int fd = process_make_socket(notification->thread, family, type, 0);
    if (fd < 0 && errno == EAFNOSUPPORT)
        return CALL_PROCEEDS;
    if (fd < 0 || !watch_for_datagrams(fd, notification->thread)) {
        close_and_clear(&fd);
        unlimited_report(ESCAPE_UDP, notification->thread);
        return CALL_PROCEEDS;
    }
    held[held_count++] = fd;
    timer_set(&hold_timer, clock_now_ns() + HOLD_NS);
    int number = notification_answer_with_fd(notification, fd, type & SOCK_CLOEXEC);
    return number < 0 ? number : CALL_IS_ANSWERED;
}

int unlimited_serve_socket(struct notification *notification)
{
    int family = (int)notification->argument[0];
    int type = (int)notification->argument[1] & ~SOCKET_FLAGS;
    int protocol = (int)notification->argument[2];
    bool is_ip = family == AF_INET || family == AF_INET6;

    if (family_is_local(family) ||
        (is_ip && type == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP)))
        return CALL_PROCEEDS;
    if (is_ip && protocol == IPPROTO_MPTCP)
        return -EPROTONOSUPPORT; // programs then use TCP
    if (!is_ip || type != SOCK_DGRAM || (protocol != 0 && protocol != IPPROTO_UDP)) {
        unlimited_report(ESCAPE_PROTOCOL, notification->thread);
        return CALL_PROCEEDS;
    }
    if (unlimited_is_reported(ESCAPE_UDP))
        return CALL_PROCEEDS;
    int shares = process_shares(notification->thread, "ns/net");
    if (shares == 1)
        return make_udp_socket(notification, family, (int)notification->argument[1]);
    unlimited_report(shares == 0 ? ESCAPE_NAMESPACE : ESCAPE_HIDDEN, notification->thread);
    return CALL_PROCEEDS;
}

int unlimited_serve_udp(struct notification *notification)
{
    union address address;
    unlimited_catch_up();
    if (unlimited_is_reported(ESCAPE_UDP) ||
        notification_read_address(notification, notification->argument[1],
                                  (int)notification->argument[2], &address) != 0)
        return CALL_PROCEEDS;
    // A server is reported now, so that the relay never holds its port.
    if (notification->kind == CALL_BIND && address_port(&address) != 0)
        unlimited_report(ESCAPE_UDP, notification->thread);
    else if (notification->kind == CALL_CONNECT && address_port(&address) == DNS_PORT)
        lookout_set(&udp_sockets, notification->socket, 0, 0);
    else if (notification->kind == CALL_CONNECT) // it may have been a resolver's until now
        watch_for_datagrams(notification->socket, notification->thread);
    return CALL_PROCEEDS;
}
