#include "cli/relay/dispatch.h"

#include <errno.h>
#include <unistd.h>

#include "cli/relay/accept.h"
#include "cli/relay/dial.h"
#include "cli/relay/nest.h"
#include "cli/relay/parking.h"
#include "cli/relay/query.h"
#include "cli/relay/unlimited.h"

static bool allow_io_uring;
static int outer_relay = -1;

static int serve_connect(struct call *call)
{
    switch (socket_kind(call->socket)) {
    case SOCKET_TCP:
        return dial_serve(call);
    case SOCKET_UDP:
        return call->kind == CALL_CONNECT ? unlimited_serve_udp(call) : CALL_PROCEEDS;
    case SOCKET_LOCAL:
        return CALL_PROCEEDS;
    default:
        unlimited_report(ESCAPE_PROTOCOL, call->thread);
        return CALL_PROCEEDS;
    }
}

static int serve_accept(struct call *call)
{
    enum socket_kind kind = socket_kind(call->socket);
    if (kind == SOCKET_TCP || kind == SOCKET_MPTCP)
        return accept_serve(call);
    if (kind == SOCKET_OTHER)
        unlimited_report(ESCAPE_PROTOCOL, call->thread);
    return CALL_PROCEEDS;
}

static int serve_io_uring(const struct call *call)
{
    if (!allow_io_uring) {
        log_line(LEVEL_INFO, "refused io_uring; --io-uring allow permits it");
        return -ENOSYS;
    }
    unlimited_report(ESCAPE_IO_URING, call->thread);
    return CALL_PROCEEDS;
}

static int serve_on_socket(struct call *call)
{
    int result = call_open_socket(call);
    if (result != 0)
        return result;
    switch (call->kind) {
    case CALL_BIND:
        return socket_kind(call->socket) == SOCKET_UDP ? unlimited_serve_udp(call) : CALL_PROCEEDS;
    case CALL_ACCEPT:
    case CALL_ACCEPT4:
        return serve_accept(call);
    case CALL_GETSOCKNAME:
    case CALL_GETPEERNAME:
        return query_serve_address(call);
    case CALL_SETSOCKOPT:
    case CALL_GETSOCKOPT:
        return nest_is_registration(call) ? nest_register(call) : query_serve_option(call);
    default:
        return serve_connect(call);
    }
}

static int serve(struct call *call)
{
    if (call->kind == CALL_UNKNOWN || nest_is_direct_connect(call))
        return CALL_PROCEEDS;
    if (call->kind == CALL_SOCKET)
        return unlimited_serve_socket(call);
    return call->kind == CALL_IO_URING_SETUP ? serve_io_uring(call) : serve_on_socket(call);
}

static void warn_if_out_of_descriptors(void)
{
    static bool warned;
    int probes[2];
    if (warned)
        return;
    if (pipe(probes) == 0) {
        close(probes[0]);
        close(probes[1]);
        return;
    }
    warned = true;
    log_line(LEVEL_ERROR, "the relay is out of file descriptors: it needs two for each "
                          "connection, within the hard limit of ulimit -n");
}

static int answer(struct call *call, int result)
{
    if (result == CALL_IS_HIDDEN) {
        unlimited_report(ESCAPE_HIDDEN, call->thread);
        result = CALL_PROCEEDS;
    }
    if (result == -EMFILE)
        warn_if_out_of_descriptors();
    call_answer(call, result);
    return result;
}

static int serve_and_answer(struct call *call)
{
    return answer(call, serve(call));
}

// A ring would escape every relay, so each one's refusal stands.
static void handle(const struct seccomp_notif *notification)
{
    struct call call;
    int result = call_begin(&call, notification);
    bool is_refused = call.kind == CALL_IO_URING_SETUP && !allow_io_uring;
    if (!is_refused && nest_pass_on(notification))
        call_release(&call);
    else
        answer(&call, result != 0 ? result : serve(&call));
}

static void on_call(struct watch *watch, uint32_t events)
{
    struct seccomp_notif notification;
    (void)watch;
    if (!(events & EPOLLIN)) {
        if (events & EPOLLHUP) // nobody is left under the filter
            loop_forget(calls_listener());
    } else if (calls_receive(&notification)) {
        handle(&notification);
    }
}

// Without the outer relay nothing answers this one's own calls, so it ends as that one did.
static void on_passed_on(struct watch *watch, uint32_t events)
{
    struct seccomp_notif notification;
    (void)watch;
    (void)events;
    ssize_t got = read(outer_relay, &notification, sizeof notification);
    if (got == sizeof notification)
        handle(&notification);
    else if (got == 0)
        _exit(EXIT_BAD_SETTING);
}

bool dispatch_open(const struct settings *settings, int listener, int passed_on)
{
    static struct watch watch;
    allow_io_uring = settings->allow_io_uring;
    outer_relay = passed_on;
    watch.ready = passed_on >= 0 ? on_passed_on : on_call;
    parking_open(serve_and_answer);
    return calls_open(listener) &&
           loop_watch(passed_on >= 0 ? passed_on : listener, EPOLLIN, &watch);
}
