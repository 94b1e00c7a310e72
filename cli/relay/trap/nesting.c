#include "cli/relay/trap/nesting.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utlist.h>

#include "cli/relay/loop/loop.h"
#include "cli/sys/process.h"
#include "core/base/base.h"

// As the name of a TCP option, asked of a pipe, it registers a relay. As a fourth argument of
// connect, it exempts that call. The last byte is the version of this agreement.
#define NEST_MARK 0x62777401

#define PIPE_BYTES (1 << 20)

struct nest {
    struct io_handler handler;
    pid_t relay;
    int pipe;
    struct nest *next;
};

static struct nest *nests;

int nest_enter(int *calls)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return -1;
    int listener = (int)syscall(SYS_getsockopt, ends[1], IPPROTO_TCP, NEST_MARK, NULL, NULL);
    close_and_clear(&ends[1]);
    if (listener < 0)
        close_and_clear(&ends[0]);
    *calls = ends[0];
    return listener;
}

int nest_connect_directly(int fd, const union address *address)
{
    return (int)syscall(SYS_connect, fd, address, address_size(address), (long)NEST_MARK);
}

bool nest_is_registration(const struct notification *notification)
{
    return notification->kind == CALL_GETSOCKOPT && (int)notification->argument[1] == IPPROTO_TCP &&
           (int)notification->argument[2] == NEST_MARK;
}

static void on_relay_ended(struct io_handler *handler, uint32_t events)
{
    struct nest *nest = CONTAINER_OF(handler, struct nest, handler);
    (void)events;
    loop_forget(nest->pipe);
    close(nest->pipe);
    LL_DELETE(nests, nest);
    free(nest);
}

int nest_register(struct notification *notification)
{
    // Calls name their threads as this relay sees them.
    if (process_shares(notification->thread, "ns/pid") != 1)
        return -EXDEV;
    char name[16];
    snprintf(name, sizeof name, "fd/%d", (int)notification->argument[0]);
    struct nest *nest = malloc(sizeof *nest);
    if (!nest)
        return -ENOMEM;
    *nest = (struct nest){{on_relay_ended}, notification->thread, -1, NULL};
    nest->pipe = process_open(nest->relay, name, O_WRONLY | O_NONBLOCK | O_NOCTTY);
    if (fcntl(nest->pipe, F_GETPIPE_SZ) < 0 || !loop_add(nest->pipe, EPOLLERR, &nest->handler)) {
        close_and_clear(&nest->pipe);
        free(nest);
        return -EPERM;
    }
    fcntl(nest->pipe, F_SETPIPE_SZ, PIPE_BYTES);
    LL_PREPEND(nests, nest);
    int number = notification_answer_with_fd(notification, notification->listener, true);
    return number < 0 ? number : CALL_IS_ANSWERED;
}

static struct nest *nest_of(pid_t relay)
{
    struct nest *nest;
    LL_SEARCH_SCALAR(nests, nest, relay, relay);
    return nest;
}

bool nest_is_relay(pid_t thread)
{
    return nest_of(thread) != NULL;
}

bool nest_is_direct_connect(const struct notification *notification)
{
    return notification->kind == CALL_CONNECT && notification->argument[3] == NEST_MARK &&
           nest_is_relay(notification->thread);
}

// A relay adopts its orphans, so they remain its descendants.
static struct nest *nest_around(pid_t thread)
{
    pid_t self = getpid();
    for (pid_t pid = process_parent(thread); pid > 1 && pid != self; pid = process_parent(pid)) {
        struct nest *nest = nest_of(pid);
        if (nest)
            return nest;
    }
    return NULL;
}

bool nest_has_thread(pid_t thread)
{
    return nests && nest_around(thread);
}

bool nest_pass_on(const struct seccomp_notif *raw)
{
    pid_t thread = (pid_t)raw->pid;
    struct nest *nest = nests && !nest_is_relay(thread) ? nest_around(thread) : NULL;
    return nest && write(nest->pipe, raw, sizeof *raw) > 0;
}
