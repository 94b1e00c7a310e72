#include "core/step/entry.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "core/base/file_name.h"
#include "core/base/kernel_abi.h"
#include "core/exec/program.h"
#include "core/os/directory.h"
#include "core/os/kernel.h"
#include "core/os/message.h"
#include "core/os/signal_mask.h"
#include "core/shared/shared.h"

// Each leads to the door for other surroundings, or past a relay that is full.
#define KNOCKS_MAX 8

static bool is_inherited(long fd)
{
    return KERNEL(SYS_FCNTL, fd, F_GETFD) == 0;
}

static void show_if_inherited(const char *name, void *context)
{
    uint64_t fd;
    (void)context;
    int family = span_to_u64(span_of(name), &fd) ? kernel_socket_option((int)fd, SO_DOMAIN) : 0;
    while (family > AF_UNIX && is_inherited((long)fd) &&
           KERNEL(SYS_getsockopt, fd, IPPROTO_TCP, INHERITED_MARK) == -EINTR)
        continue;
}

// Landlock does not show in /proc, but keeps a process from looking at any outside its sandbox. The
// relay's connections would pass that sandbox by.
static bool is_outside_own_sandbox(pid_t relay)
{
    char buffer[32];
    struct text path = text_in(buffer, sizeof buffer);
    text_add(&path, "/proc/");
    text_add_number(&path, (uint64_t)relay);
    text_add(&path, "/root");
    return KERNEL(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1 &&
           KERNEL(SYS_readlinkat, AT_FDCWD, buffer, &(char){0}, 1) <= 0;
}

// SPEC_ALLOW leaves the processor's mitigations as they were. WAIT_KILLABLE_RECV is left out: a
// thread that waits under it cannot be frozen, and keeps the machine from suspending.
static long install(struct step_filter *filter, uint32_t last_verdict)
{
    struct sock_fprog program = {filter->length, filter->code};
    filter->code[filter->length - 1].k = last_verdict;
    return KERNEL(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                  SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
}

// The kernel asks for no_new_privs only of a process without CAP_SYS_ADMIN. That cannot be taken
// back either, so there has to be room for the listener. Returns that, or a negative error.
static long make_listener(int socket, struct step_filter *filter)
{
    long listener = install(filter, SECCOMP_RET_ALLOW);
    if (listener != -EACCES)
        return listener;
    long room = KERNEL(SYS_FCNTL, socket, F_DUPFD_CLOEXEC, 0);
    if (room < 0)
        return room;
    kernel_close((int)room);
    KERNEL(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
    return install(filter, SECCOMP_RET_USER_NOTIF);
}

// Until the relay has the listener, nobody could answer the calls of a signal's handler.
static void take_filter(int socket, struct reply *reply)
{
    uint64_t mask;
    bool is_blocked = signals_block(&mask);
    long listener = reply->filter.length > 0 ? make_listener(socket, &reply->filter) : -1;
    if (listener < 0 && reply->filter.length > 0) {
        reply->kind = REPLY_REFUSED;
        reply->filter_error = (int)-listener;
    } else if (!message_send(socket, "", 1, (int)listener)) {
        kernel_close((int)listener);
        log_line(LEVEL_ERROR, "the relay has died as the command was to start");
        entry_give_up(EXIT_BAD_SETTING);
    }
    if (listener >= 0)
        kernel_close((int)listener);
    if (is_blocked)
        signals_restore(mask);
}

void entry_give_up(int status)
{
    while (KERNEL(SYS_exit_group, status) == -EINTR)
        continue;
    for (;;)
        KERNEL(SYS_exit_group, status, EXIT_MARK);
}

struct hello hello_from(const char *program, uint64_t secret)
{
    struct hello hello = {.secret = secret};
    memcpy(hello.program, program, strnlen(program, sizeof hello.program - 1));
    return hello;
}

void entry_ask(int socket, const struct hello *hello, struct reply *reply)
{
    int messages = is_inherited(STDERR_FILENO) ? STDERR_FILENO : -1;
    if (!message_send(socket, hello, sizeof *hello, messages) && errno == ETOOMANYREFS)
        *reply =
            (struct reply){REPLY_REFUSED, .why = "this user has too many descriptors on their way"};
    else if (!message_receive(socket, reply, sizeof *reply, &(int){0}))
        *reply = (struct reply){REPLY_GONE, .why = "it has died"};
    if (reply->kind == REPLY_WELCOME && hello->secret != 0 && is_outside_own_sandbox(reply->relay))
        reply->kind = REPLY_REFUSED;
    if (reply->kind == REPLY_WELCOME)
        take_filter(socket, reply);
    if (reply->kind == REPLY_WELCOME)
        directory_each("/proc/self/fd", "", show_if_inherited, NULL);
    else
        kernel_close(socket);
}

enum reply_kind entry_knock(struct door *door, const struct hello *hello)
{
    struct reply reply;
    for (int knocks = 0; knocks < KNOCKS_MAX; knocks++) {
        int socket = door_knock(door);
        if (socket < 0)
            return REPLY_GONE;
        entry_ask(socket, hello, &reply);
        if (reply.kind != REPLY_ELSEWHERE)
            return reply.kind;
        door->name += reply.other_door;
    }
    return REPLY_REFUSED;
}

// Only joining its pool keeps a carried descriptor from the program.
bool entry_try(const char *path, char *const *argv, char *const *envp)
{
    struct door door;
    if (!door_find(&door, envp) || program_is_snap(path))
        return false;
    for (int fd = CARRIED_FIRST; fd < CARRIED_END; fd++) {
        if (is_inherited(fd))
            return false;
    }
    struct hello hello =
        hello_from(file_name(argv != NULL && *argv != NULL ? *argv : path), door.secret);
    hello.is_handed_over = true;
    return entry_knock(&door, &hello) == REPLY_WELCOME;
}
