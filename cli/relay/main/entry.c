#include "cli/relay/main/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/relay/trap/abilities.h"
#include "cli/relay/trap/filter.h"
#include "cli/sys/channel.h"
#include "cli/sys/process.h"
#include "cli/sys/sockets.h"
#include "core/settings/settings.h"

void reply_refuse(struct reply *reply, const char *what, int error)
{
    reply->kind = REPLY_REFUSED;
    snprintf(reply->why, sizeof reply->why, error != 0 ? "%s: %s" : "%s", what, strerror(error));
}

static void show_if_inherited(pid_t self, int fd, void *context)
{
    (void)self;
    (void)context;
    if (socket_kind(fd) != SOCKET_LOCAL && fcntl(fd, F_GETFD) == 0)
        syscall(SYS_getsockopt, fd, IPPROTO_TCP, INHERITED_MARK, NULL, NULL);
}

// Landlock does not show in /proc, but keeps a process from looking at any outside its sandbox. The
// relay's connections would pass that sandbox by.
static bool is_outside_own_sandbox(pid_t relay)
{
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 && !process_shows_fds(relay);
}

// Under an outer relay the process has a filter already, whose calls are passed on.
static void take_filter(int socket, struct reply *reply)
{
    int listener = abilities.listener_error == EBUSY ? -1 : filter_install();
    if (listener < 0 && abilities.listener_error != EBUSY) {
        reply_refuse(reply, abilities_explain_listener(errno), 0);
        return;
    }
    bool is_sent = channel_send_fd(socket, NOTE_FILTERED, 0, listener);
    close_and_clear(&listener);
    if (!is_sent) {
        log_line(LEVEL_ERROR, "the relay has died as the command was to start");
        _exit(EXIT_BAD_SETTING);
    }
    process_each_fd(getpid(), show_if_inherited, NULL);
}

struct hello hello_from(const char *program, uint64_t secret)
{
    struct hello hello = {.secret = secret};
    strncat(hello.program, program, sizeof hello.program - 1);
    return hello;
}

struct reply entry_ask(int socket, const struct hello *hello)
{
    struct reply reply;
    channel_write(socket, hello, sizeof *hello,
                  fcntl(STDERR_FILENO, F_GETFD) == 0 ? STDERR_FILENO : -1);
    if (!channel_read(socket, &reply, sizeof reply, &(int){0}))
        reply = (struct reply){REPLY_GONE, .why = "it has died"};
    if (reply.kind == REPLY_WELCOME && hello->secret != 0 && is_outside_own_sandbox(reply.relay))
        reply_refuse(&reply, "it is outside this sandbox", 0);
    if (reply.kind == REPLY_WELCOME)
        take_filter(socket, &reply);
    close(socket);
    return reply;
}
