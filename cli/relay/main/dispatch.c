#include "cli/relay/main/dispatch.h"

#include <errno.h>
#include <unistd.h>

#include "cli/relay/job/daemons.h"
#include "cli/relay/job/host_names.h"
#include "cli/relay/job/process_list.h"
#include "cli/relay/job/unlimited.h"
#include "cli/relay/main/command.h"
#include "cli/relay/main/exit_hold.h"
#include "cli/relay/main/socket_scan.h"
#include "cli/relay/setid/setid.h"
#include "cli/relay/tcp/accept.h"
#include "cli/relay/tcp/close_guard.h"
#include "cli/relay/tcp/dial.h"
#include "cli/relay/tcp/inherited.h"
#include "cli/relay/tcp/query.h"
#include "cli/relay/trap/abilities.h"
#include "cli/relay/trap/blocked_calls.h"
#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/kept_copies.h"
#include "cli/relay/trap/libc_patch.h"
#include "cli/relay/trap/nesting.h"
#include "cli/relay/trap/options.h"
#include "cli/relay/udp/udp.h"
#include "core/exec/name_note.h"
#include "core/step/entry.h"

static bool allow_io_uring;
static const char *(*prepare_relay)(void);
static int outer_relay = -1;    // the pipe by which it passes calls on
static int outer_listener = -1; // on which they are answered

static int serve_connect(struct notification *notification)
{
    switch (socket_kind(notification->socket)) {
    case SOCKET_TCP:
        return dial_serve(notification);
    case SOCKET_UDP:
        udp_check_call(notification);
        return CALL_PROCEEDS;
    case SOCKET_LOCAL:
        return notification->kind == CALL_CONNECT ? daemons_serve_connect(notification)
                                                  : CALL_PROCEEDS;
    default:
        unlimited_report(ESCAPE_PROTOCOL, notification->thread);
        return CALL_PROCEEDS;
    }
}

static int serve_accept(struct notification *notification)
{
    enum socket_kind kind = socket_kind(notification->socket);
    if (kind == SOCKET_TCP || kind == SOCKET_MPTCP)
        return accept_serve(notification);
    if (kind == SOCKET_OTHER)
        unlimited_report(ESCAPE_PROTOCOL, notification->thread);
    return CALL_PROCEEDS;
}

static int serve_socket(struct notification *notification)
{
    int family = (int)notification->argument[0];
    int type = (int)notification->argument[1] & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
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
    return udp_serve_socket(notification);
}

static int serve_io_uring(const struct notification *notification)
{
    if (!allow_io_uring) {
        log_line(LEVEL_INFO, "refused io_uring; --io-uring allow permits it");
        return -ENOSYS;
    }
    unlimited_report(ESCAPE_IO_URING, notification->thread);
    return CALL_PROCEEDS;
}

static int serve_on_socket(struct notification *notification)
{
    if (notification->kind == CALL_SETSOCKOPT)
        options_expect((int)notification->argument[1], (int)notification->argument[2]);
    int result = notification_open_socket(notification);
    if (result != 0)
        return result;
    switch (notification->kind) {
    case CALL_BIND:
        kept_copies_check_datagram_sockets();
        connections_expect_listener(notification->socket);
        udp_check_call(notification);
        return CALL_PROCEEDS;
    case CALL_ACCEPT:
    case CALL_ACCEPT4:
        return serve_accept(notification);
    case CALL_GETSOCKNAME:
    case CALL_GETPEERNAME:
        return query_serve_address(notification);
    case CALL_SETSOCKOPT:
    case CALL_GETSOCKOPT:
        if ((int)notification->argument[1] == IPPROTO_TCP &&
            (int)notification->argument[2] == INHERITED_MARK)
            return inherited_serve(notification);
        return query_serve_option(notification);
    default:
        return serve_connect(notification);
    }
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

static bool is_fast_open(const struct notification *notification)
{
    enum call_kind kind = notification->kind;
    return kind >= CALL_SENDTO && kind <= CALL_SENDMMSG &&
           (notification->argument[kind == CALL_SENDMSG ? 2 : 3] & MSG_FASTOPEN);
}

// A datagram does not pass through a relay, so each one holds the call back, the outermost first.
// The call may be on any file, and must not fail for the relay's lack of a descriptor.
static int serve_transfer(struct notification *notification)
{
    int result = udp_serve_transfer(notification);
    if (result == -EMFILE)
        warn_if_out_of_descriptors();
    else if (result != CALL_PROCEEDS)
        return result;
    notification_release(notification);
    if (nesting_pass_on(&notification->raw))
        return CALL_IS_ANSWERED;
    return is_fast_open(notification) ? serve_on_socket(notification) : CALL_PROCEEDS;
}

static int serve(struct notification *notification)
{
    if (udp_is_transfer(notification->kind))
        return serve_transfer(notification);
    if (udp_is_detour(notification->kind))
        return udp_serve_detour(notification);
    if (notification->kind == CALL_UNKNOWN || nesting_is_direct_connect(notification))
        return CALL_PROCEEDS;
    if (notification->kind == CALL_EPOLL_CREATE || notification->kind == CALL_EPOLL_CREATE1) {
        close_guard_expect_epoll(caller_process(notification->thread));
        if (caller_is_go(notification->thread))
            process_list_tie(caller_process(notification->thread));
        return CALL_PROCEEDS;
    }
    if (notification->kind == CALL_CLOSE) {
        close_guard_expect_close(notification->thread, (int)notification->argument[2]);
        return CALL_PROCEEDS;
    }
    if (notification->kind == CALL_BIND && (int)notification->argument[0] == NAME_NOTE_FD)
        return host_names_serve_note(notification);
    if (nesting_is_registration(notification))
        return nesting_register(notification);
    if (setid_wants(notification))
        return setid_serve(notification);
    if (notification->kind == CALL_PRCTL)
        return command_serve_death_signal(notification);
    if (notification->kind == CALL_SOCKET)
        return serve_socket(notification);
    return notification->kind == CALL_IO_URING_SETUP ? serve_io_uring(notification)
                                                     : serve_on_socket(notification);
}

static int answer(struct notification *notification, int result)
{
    if (result == CALL_IS_HIDDEN) {
        unlimited_report(ESCAPE_HIDDEN, notification->thread);
        result = CALL_PROCEEDS;
    }
    if (result == -EMFILE)
        warn_if_out_of_descriptors();
    notification_answer(notification, result);
    return result;
}

static int serve_and_answer(struct notification *notification)
{
    step_attend(notification->step);
    return answer(notification, serve(notification));
}

// Its children are listed while they can still be found.
static void handle_exit(struct step *step, struct notification *notification)
{
    pid_t thread = notification->thread;
    pid_t process = thread == step->leader ? thread : caller_process(thread);
    process_list_note_exit(process);
    close_guard_expect_exit(process);
    if (!nesting_pass_on(&notification->raw))
        notification_answer(notification, process == step->leader
                                              ? exit_hold_serve(step, notification)
                                              : CALL_PROCEEDS);
}

// A ring would escape every relay, so each one's refusal stands. Only the outermost can start a
// program outside the filter.
static void handle(struct step *step, const struct seccomp_notif *raw)
{
    struct notification notification;
    int result = notification_begin(&notification, step->listener, raw);
    notification.step = step->id;
    step_attend(step->id);
    if (step->is_frozen && caller_process(notification.thread) == step->leader)
        return;
    if (step->is_handed_over && notification.kind == CALL_EXECVE) {
        step->is_handed_over = false;
        notification_answer(&notification, CALL_PROCEEDS);
        return;
    }
    setid_check_hidden_exec(notification.thread);
    if (notification.kind == CALL_EXIT_GROUP) {
        handle_exit(step, &notification);
        return;
    }
    if (notification.kind == CALL_SET_TID_ADDRESS) {
        notification_answer(&notification, libc_patch_serve(&notification));
        return;
    }
    prepare_relay();
    socket_scan_note_activity();
    if (step->state != STEP_RUNNING)
        process_list_note(caller_process(notification.thread));
    bool is_refused = notification.kind == CALL_IO_URING_SETUP && !allow_io_uring;
    if (!is_refused && !setid_wants(&notification) && !udp_is_transfer(notification.kind) &&
        nesting_pass_on(raw))
        notification_release(&notification);
    else
        answer(&notification, result != 0 ? result : serve(&notification));
}

static void on_call(struct io_handler *handler, uint32_t events)
{
    struct step *step = CONTAINER_OF(handler, struct step, handler);
    struct seccomp_notif raw;
    if (step->has_ended)
        return;
    if (events & EPOLLIN) {
        if (notifications_receive(step->listener, &raw))
            handle(step, &raw);
    } else if (events & EPOLLHUP) { // nobody is left under the filter
        exit_hold_note_end(step);
        step_end(step);
    }
}

// Without the outer relay nothing answers this one's own calls, so it ends as that one did.
static void on_passed_on(struct io_handler *handler, uint32_t events)
{
    struct seccomp_notif raw;
    (void)handler;
    (void)events;
    ssize_t got = read(outer_relay, &raw, sizeof raw);
    if (got == sizeof raw && steps())
        handle(steps(), &raw);
    else if (got == 0)
        _exit(EXIT_BAD_SETTING);
}

static const char *enter_outer_relay(void)
{
    outer_listener = nesting_enter(&outer_relay);
    if (outer_listener >= 0)
        return NULL;
    bool is_relay = errno == EXDEV;
    errno = 0;
    return is_relay ? "the relay around this one is in another process namespace"
                    : abilities_explain_listener(EBUSY);
}

const char *dispatch_open(const struct settings *settings, const char *(*prepare)(void))
{
    allow_io_uring = settings->allow_io_uring;
    prepare_relay = prepare;
    blocked_calls_open(serve_and_answer);
    setid_open(&to_launcher);
    if (!notifications_fit()) {
        int error = errno;
        errno = 0;
        return abilities_explain_listener(error);
    }
    return abilities.listener_error == EBUSY ? enter_outer_relay() : NULL;
}

bool dispatch_is_nested(void)
{
    return outer_relay >= 0;
}

bool dispatch_watch(struct step *step, int listener)
{
    static struct io_handler passed_on = {on_passed_on};
    step->handler.ready = on_call;
    step->listener = dispatch_is_nested() ? outer_listener : listener;
    if (dispatch_is_nested())
        return loop_add(outer_relay, EPOLLIN, &passed_on);
    notifications_open(listener);
    return loop_add(listener, EPOLLIN, &step->handler);
}
