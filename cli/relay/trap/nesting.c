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
#define NESTING_MARK 0x62777401

#define PIPE_BYTES (1 << 20)

struct inner_relay {
    struct io_handler handler;
    pid_t relay;
    int pipe;
    struct inner_relay *next;
};

static struct inner_relay *inner_relays;

int nesting_enter(int *calls)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return -1;
    int listener = (int)syscall(SYS_getsockopt, ends[1], IPPROTO_TCP, NESTING_MARK, NULL, NULL);
    close_and_clear(&ends[1]);
    if (listener < 0)
        close_and_clear(&ends[0]);
    *calls = ends[0];
    return listener;
}

int nesting_connect_directly(int fd, const union address *address)
{
    return (int)syscall(SYS_connect, fd, address, address_size(address), (long)NESTING_MARK);
}

bool nesting_is_registration(const struct notification *notification)
{
    return notification->kind == CALL_GETSOCKOPT && (int)notification->argument[1] == IPPROTO_TCP &&
           (int)notification->argument[2] == NESTING_MARK;
}

static void on_relay_ended(struct io_handler *handler, uint32_t events)
{
    struct inner_relay *inner = CONTAINER_OF(handler, struct inner_relay, handler);
    (void)events;
    loop_forget(inner->pipe);
    close(inner->pipe);
    LL_DELETE(inner_relays, inner);
    free(inner);
}

int nesting_register(struct notification *notification)
{
    // Calls name their threads as this relay sees them.
    if (process_shares(notification->thread, "ns/pid") != 1)
        return -EXDEV;
    char name[16];
    snprintf(name, sizeof name, "fd/%d", (int)notification->argument[0]);
    struct inner_relay *inner = malloc(sizeof *inner);
    if (!inner)
        return -ENOMEM;
    *inner = (struct inner_relay){{on_relay_ended}, notification->thread, -1, NULL};
    inner->pipe = process_open(inner->relay, name, O_WRONLY | O_NONBLOCK | O_NOCTTY);
    if (fcntl(inner->pipe, F_GETPIPE_SZ) < 0 || !loop_add(inner->pipe, EPOLLERR, &inner->handler)) {
        close_and_clear(&inner->pipe);
        free(inner);
        return -EPERM;
    }
    fcntl(inner->pipe, F_SETPIPE_SZ, PIPE_BYTES);
    LL_PREPEND(inner_relays, inner);
    int number = notification_answer_with_fd(notification, notification->listener, true);
    return number < 0 ? number : CALL_IS_ANSWERED;
}

static struct inner_relay *find_inner(pid_t relay)
{
    struct inner_relay *inner;
    LL_SEARCH_SCALAR(inner_relays, inner, relay, relay);
    return inner;
}

bool nesting_is_relay(pid_t thread)
{
    return find_inner(thread) != NULL;
}

bool nesting_is_direct_connect(const struct notification *notification)
{
    return notification->kind == CALL_CONNECT && notification->argument[3] == NESTING_MARK &&
           nesting_is_relay(notification->thread);
}

// A relay adopts its orphans, so they remain its descendants.
static struct inner_relay *inner_around(pid_t thread)
{
    pid_t self = getpid();
    for (pid_t pid = process_parent(thread); pid > 1 && pid != self; pid = process_parent(pid)) {
        struct inner_relay *inner = find_inner(pid);
        if (inner)
            return inner;
    }
    return NULL;
}

bool nesting_has_thread(pid_t thread)
{
    return inner_relays && inner_around(thread);
}

bool nesting_pass_on(const struct seccomp_notif *raw)
{
    pid_t thread = (pid_t)raw->pid;
    struct inner_relay *inner =
        inner_relays && !nesting_is_relay(thread) ? inner_around(thread) : NULL;
    return inner && write(inner->pipe, raw, sizeof *raw) > 0;
}
