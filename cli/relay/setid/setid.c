// The relay's part: which execs are diverted, and which proxies are believed.
#include "cli/relay/setid/setid.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/relay/job/step.h"
#include "cli/relay/setid/confinement.h"
#include "cli/relay/setid/exec_check.h"
#include "cli/relay/setid/request.h"
#include "cli/relay/trap/caller.h"
#include "cli/relay/trap/trace.h"
#include "cli/sys/channel.h"
#include "cli/sys/credentials.h"
#include "cli/sys/process.h"
#include "core/base/base.h"
#include "core/base/log.h"
#include "core/exec/local_tool.h"

// Each lasts for a few milliseconds. The oldest is overwritten, in case its process was killed.
#define DIVERSIONS_MAX 256
#define WARNINGS_MAX 61
#define DIVERT_ROOM_BYTES 32

struct diversion {
    pid_t process; // 0 if it is free
    uint64_t room;
    int own_file; // the caller's descriptor of the launcher's executable
    bool has_asked;
    struct privileged_exec *exec;
};

static struct diversion diversions[DIVERSIONS_MAX];
static unsigned diversion_count;
static const int *to_launcher;
static struct runner_order order;
static pid_t hidden_exec; // the latest process whose exec could not be looked at

void setid_open(const int *channel)
{
    to_launcher = channel;
}

static struct diversion *find_diversion(pid_t thread)
{
    pid_t process = diversion_count > 0 ? process_of(thread) : 0;
    for (unsigned i = 0; process != 0 && i < min_u64(diversion_count, DIVERSIONS_MAX); i++)
        if (diversions[i].process == process)
            return &diversions[i];
    return NULL;
}

static void warn_once(const struct privileged_exec *exec, const char *trouble)
{
    static struct {
        uint64_t identity;
        const char *trouble;
    } said[WARNINGS_MAX];
    uint64_t identity = exec->program.identity;
    if (said[identity % WARNINGS_MAX].identity == identity &&
        said[identity % WARNINGS_MAX].trouble == trouble)
        return;
    said[identity % WARNINGS_MAX].identity = identity;
    said[identity % WARNINGS_MAX].trouble = trouble;
    char buffer[LOG_LINE_MAX];
    struct text line = text_in(buffer, sizeof buffer);
    text_add_quoted(&line, exec->path, strlen(exec->path));
    text_add(&line, exec->program.kind == PROGRAM_CAPABLE ? " has file capabilities, "
                                                          : " is set-uid or set-gid, ");
    text_add(&line, trouble);
    log_line(LEVEL_WARN, buffer);
}

// The path itself may be read-only, too short, or shared with a vfork parent. So a brief trace
// points the call's register at free room under the thread's stack, and the kernel makes the call
// again. Returns the room's address, or 0.
static uint64_t divert(const struct notification *notification)
{
    pid_t thread = notification->thread;
    unsigned index = exec_path_index(notification);
    struct registers registers;
    uint64_t room = 0;
    // One that has left the call may be where nothing stops it, such as in vfork.
    if (!notification_is_waiting(notification) || !trace_seize(thread))
        return 0;
    bool is_in_call = notification_is_waiting(notification);
    trace_interrupt(thread);
    int signal = trace_await_stop(thread);
    if (is_in_call && registers_read(thread, &registers) &&
        registers_argument(&registers, index) == notification->argument[index]) {
        room = registers_free_room(&registers, DIVERT_ROOM_BYTES);
        registers_set_argument(&registers, index, room);
        room = registers_write(thread, &registers) ? room : 0;
    }
    trace_detach(thread, signal);
    return room;
}

#define WAY_ROUND "; use bwthrottle --engine preload"
#define UNLIKE_RELAY                                                                               \
    "but gets no privileges, since its caller is confined otherwise than the relay" WAY_ROUND

static void forget(struct diversion *diversion)
{
    free(diversion->exec);
    *diversion = (struct diversion){0};
}

// Another user may not run it by way of /proc/RELAY.
static int lend_own_file(const struct notification *notification)
{
    int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    int number = notification_add_fd(notification, file);
    close_and_clear(&file);
    return number;
}

static void on_privileged_exec(struct privileged_exec *exec)
{
    struct notification *notification = &exec->notification;
    step_attend(notification->step);
    enum confinement confinement = confinement_of(notification->thread, order.rights);
    struct diversion *diversion = find_diversion(notification->thread);
    pid_t process = process_of(notification->thread);
    int own_file = confinement == CONFINED_AS_RELAY ? lend_own_file(notification) : -1;
    uint64_t room = own_file >= 0 ? divert(notification) : 0;
    if (room != 0) {
        diversion = diversion ? diversion : &diversions[diversion_count++ % DIVERSIONS_MAX];
        forget(diversion);
        *diversion = (struct diversion){process, room, own_file, false, exec};
        return;
    }
    if (confinement != CONFINED_BY_CHOICE && notification_is_waiting(notification))
        warn_once(exec, confinement == CONFINED_OTHERWISE
                            ? UNLIKE_RELAY
                            : "but gets no privileges, since the "
                              "relay may not trace its caller" WAY_ROUND);
    notification_answer(notification, CALL_PROCEEDS);
    free(exec);
}

// The path is written only now, because a signal's handler may have used the stack since the trace.
static int serve_exec(struct notification *notification)
{
    const struct diversion *diversion = find_diversion(notification->thread);
    if (!process_shows_fds(notification->thread)) {
        hidden_exec = process_of(notification->thread);
        return CALL_PROCEEDS;
    }
    if (!diversion || diversion->room != notification->argument[exec_path_index(notification)])
        return exec_check_begin(notification, on_privileged_exec);
    char path[DIVERT_ROOM_BYTES] = "";
    snprintf(path, sizeof path, PROXY_PATH_START "%d", diversion->own_file);
    size_t size = sizeof path - sizeof(socklen_t);
    int result =
        notification_write(notification, diversion->room, path, size, diversion->room + size, 0);
    return result == 0 ? CALL_PROCEEDS : -EACCES;
}

// This is the check that counts. The one at the exec could be raced. Opening the socket proves that
// the call has waited throughout.
static int start_runner(struct notification *notification, struct diversion *diversion)
{
    const char *path = diversion->exec->path;
    order.proxy = diversion->process;
    order.group = getpgid(order.proxy);
    memcpy(order.path, path, strlen(path) + 1);
    if (diversion->has_asked || !confines_describe(order.proxy, &order.confines) ||
        confinement_of(notification->thread, order.rights) != CONFINED_AS_RELAY ||
        notification_open_socket(notification) != 0)
        return -EPERM;
    diversion->has_asked = true;
    send(notification->socket, path, strlen(path) + 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (!channel_send_fd(*to_launcher, NOTE_PROXY, 0, -1) ||
        !message_send(*to_launcher, &order, sizeof order, notification->socket)) {
        runner_start(notification->socket, &order);
        notification->socket = -1;
    }
    return 0;
}

// The proxy has the program's arguments.
static bool is_for_local_tool(const struct diversion *diversion)
{
    char words[512] = "";
    char *argv[16] = {0};
    process_read_file(diversion->process, "cmdline", words, sizeof words - 1);
    char *word = words;
    for (size_t i = 0; i < COUNT_OF(argv) - 1 && *word != '\0'; i++, word += strlen(word) + 1)
        argv[i] = word;
    return is_local_tool(diversion->exec->path, argv);
}

static int serve_proxy(struct notification *notification)
{
    struct diversion *diversion = find_diversion(notification->thread);
    if (!diversion)
        return -EPERM;
    if (notification->argument[3] == PROXY_ASKS)
        return start_runner(notification, diversion);
    pid_t process = diversion->process;
    if (notification->argument[3] == PROXY_GIVES_UP)
        warn_once(diversion->exec, UNLIKE_RELAY);
    else if (process_has_terminal(process) &&
             getsid(process) != getsid(*to_launcher >= 0 ? getppid() : 0))
        warn_once(diversion->exec, "so it runs outside the relay, is not limited and cannot "
                                   "ask for a password here" WAY_ROUND);
    else if (!is_for_local_tool(diversion))
        warn_once(diversion->exec, "so it runs outside the relay and is not limited" ATTACH_REMEDY);
    forget(diversion);
    return 0;
}

// A program that is told that it has no_new_privs may rely on that, and not ask for it.
static int serve_prctl(const struct notification *notification)
{
    if ((int)notification->argument[0] == PR_GET_NO_NEW_PRIVS)
        return confinement_is_marked(notification->thread) ? CALL_PROCEEDS : 0;
    confinement_mark(notification->thread);
    return CALL_PROCEEDS;
}

void setid_check_hidden_exec(pid_t thread)
{
    static struct privileged_exec exec;
    char path[PROCESS_PATH_SIZE];
    if (hidden_exec == 0 || caller_process(thread) != hidden_exec || !process_shows_fds(thread))
        return;
    hidden_exec = 0;
    bool has_begun = credentials_begin(thread);
    program_inspect(&exec.program, AT_FDCWD, process_path(path, thread, "exe"));
    exec.path[max_i64(process_read_link(thread, "exe", exec.path, sizeof exec.path - 1), 0)] = '\0';
    credentials_end(has_begun);
    if ((exec.program.kind == PROGRAM_SET_ID || exec.program.kind == PROGRAM_CAPABLE) &&
        !confinement_is_marked(thread))
        warn_once(&exec,
                  "but has got no privileges, since its caller could not be inspected" WAY_ROUND);
}

bool setid_wants(const struct notification *notification)
{
    switch (notification->kind) {
    case CALL_EXECVE:
    case CALL_EXECVEAT:
    case CALL_LANDLOCK:
        return true;
    case CALL_PRCTL:
        return (int)notification->argument[0] != PR_SET_PDEATHSIG;
    case CALL_GETSOCKOPT:
        return (int)notification->argument[1] == IPPROTO_TCP &&
               (int)notification->argument[2] == PROXY_MARK;
    default:
        return false;
    }
}

int setid_serve(struct notification *notification)
{
    switch (notification->kind) {
    case CALL_PRCTL:
        return serve_prctl(notification);
    case CALL_GETSOCKOPT:
        return serve_proxy(notification);
    case CALL_LANDLOCK:
        confinement_mark(notification->thread);
        return CALL_PROCEEDS;
    default:
        return serve_exec(notification);
    }
}
