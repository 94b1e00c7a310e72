#include "cli/relay/main/admission.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/relay/job/process_list.h"
#include "cli/relay/job/step.h"
#include "cli/relay/main/dispatch.h"
#include "cli/relay/main/socket_scan.h"
#include "cli/relay/trap/abilities.h"
#include "cli/relay/trap/filter.h"
#include "cli/sys/credentials.h"
#include "cli/sys/descriptors.h"
#include "cli/sys/process.h"
#include "cli/sys/surroundings.h"
#include "core/base/span.h"
#include "core/os/message.h"

// The rest of the relay's descriptors are for connections.
#define FDS_PER_FD_OF_STEPS 2

static const char *(*prepare_relay)(void);
// On the heap: a static buffer would count against each step's `ulimit -v`, and the relay's stack
// is as small as its first step's.
static char *own_surroundings;
static char *step_surroundings;
static bool is_prepared; // after which that cannot fail
static uint64_t door_secret;
static int door_listener = -1;

void reply_refuse(struct reply *reply, const char *what, int error)
{
    reply->kind = REPLY_REFUSED;
    snprintf(reply->why, sizeof reply->why, error != 0 ? "%s: %s" : "%s", what, strerror(error));
}

const char *reply_reason(const struct reply *reply)
{
    return reply->filter_error != 0 ? abilities_explain_listener(reply->filter_error) : reply->why;
}

void admission_open(const char *(*prepare)(void))
{
    prepare_relay = prepare;
}

void admission_note_surroundings(void)
{
    if (!(own_surroundings = calloc(2, SURROUNDINGS_SIZE)))
        return;
    step_surroundings = own_surroundings + SURROUNDINGS_SIZE;
    surroundings_of(getpid(), own_surroundings);
}

static const char *check_reach(pid_t process)
{
    static int is_proc_ours = -1;
    if (is_proc_ours < 0)
        is_proc_ours = proc_is_ours();
    errno = 0;
    if (!is_proc_ours)
        return NEEDS_PROC;
    if (abis[0].architecture == 0)
        return "it knows the system calls of x86 and Arm only";
    int memory = process_open(process, "mem", O_RDWR);
    if (memory < 0)
        return abilities_explain_reach();
    close(memory);
    return NULL;
}

const char *admission_check(pid_t process)
{
    const char *failure = check_reach(process);
    failure = failure ? failure : prepare_relay();
    is_prepared = is_prepared || !failure;
    return failure;
}

static bool is_full(int newest_fd)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 &&
           (rlim_t)newest_fd > files.rlim_cur / FDS_PER_FD_OF_STEPS;
}

// Returns 0, or a number that is the same for steps with the same limits.
static uint64_t has_higher_limits(pid_t process)
{
    uint64_t sum = 0;
    bool has_begun = credentials_begin(process);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit ours;
        struct rlimit theirs;
        if (getrlimit(resource, &ours) == 0 && ours.rlim_max != RLIM_INFINITY &&
            prlimit(process, resource, NULL, &theirs) == 0 && theirs.rlim_max > ours.rlim_max)
            sum += (theirs.rlim_max | 1) << resource;
    }
    credentials_end(has_begun);
    return sum;
}

// A step that is confined more than the relay could get out of that through it. One that is
// confined less must not be held to the relay's limits.
static bool belongs_elsewhere(const struct step *step, struct reply *reply)
{
    uint64_t limits = has_higher_limits(step->leader);
    if (surroundings_of(step->leader, step_surroundings) && limits == 0 &&
        strcmp(step_surroundings, own_surroundings) == 0 && !is_full(step->socket))
        return false;
    reply->kind = REPLY_ELSEWHERE;
    reply->other_door = (span_hash(span_of(step_surroundings)) ^ limits) | 1;
    return true;
}

// Pools that expect the relay can be joined later, while the step installs its filter.
static struct reply judge(const struct step *step, const struct hello *hello)
{
    struct reply reply = {REPLY_WELCOME, .relay = getpid()};
    const char *failure = NULL;
    bool can_wait = is_prepared && hello->is_handed_over;
    if (step->has_knocked && hello->secret != door_secret)
        reply_refuse(&reply, "it belongs to another job", 0);
    else if (!(step->has_knocked && belongs_elsewhere(step, &reply)) &&
             (failure = can_wait ? check_reach(step->leader) : admission_check(step->leader)))
        reply_refuse(&reply, failure, errno);
    if (!dispatch_is_nested())
        filter_write(&reply.filter);
    return reply;
}

static bool greet(struct step *step)
{
    struct hello hello;
    int messages;
    bool is_heard = message_receive(step->socket, &hello, sizeof hello, &messages);
    step_keep_stderr(step, messages);
    if (!is_heard)
        return false;
    struct reply reply = judge(step, &hello);
    message_send(step->socket, &reply, sizeof reply, -1);
    if (reply.kind != REPLY_WELCOME)
        return false;
    prepare_relay();
    memcpy(step->program, hello.program, sizeof step->program - 1);
    step->state = STEP_WELCOME;
    step->is_handed_over = hello.is_handed_over;
    process_list_admit_leader(step);
    return true;
}

static bool take_listener(struct step *step)
{
    int listener;
    if (!message_receive(step->socket, &(char){0}, 1, &listener))
        return false;
    loop_forget(step->socket);
    step->state = STEP_RUNNING;
    socket_scan_note_activity();
    if (step->is_handed_over)
        process_list_note_arrival();
    return dispatch_watch(step, listener);
}

static void on_word(struct io_handler *handler, uint32_t events)
{
    struct step *step = CONTAINER_OF(handler, struct step, handler);
    (void)events;
    step_attend(step->id);
    if (!(step->state == STEP_UNKNOWN ? greet(step) : take_listener(step)))
        step_end(step);
}

static void expect(int socket, pid_t process, bool has_knocked)
{
    struct step *step = step_new(process, socket);
    if (!step)
        return;
    step->has_knocked = has_knocked;
    step->handler.ready = on_word;
    if (!loop_add(socket, EPOLLIN, &step->handler))
        step_end(step);
}

void admission_expect(int socket, pid_t process)
{
    expect(socket, process, false);
}

// Without a descriptor to answer with, the door would stay readable.
static void on_knock(struct io_handler *handler, uint32_t events)
{
    (void)handler;
    (void)events;
    int socket = accept4(door_listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0 && (errno == EMFILE || errno == ENFILE))
        admission_close_door();
    pid_t process = door_peer(socket);
    if (process >= 0)
        expect(socket, process, true);
    else
        close_and_clear(&socket);
}

int admission_open_door(const struct door *door)
{
    struct sockaddr_un address;
    socklen_t size = door_address(door, &address);
    int fd = above_standard_fds(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0)
        close_and_clear(&fd);
    return fd;
}

void admission_watch_door(const struct door *door, int listener)
{
    static struct io_handler handler = {on_knock};
    door_secret = door->secret;
    door_listener = listener;
    if (!own_surroundings || !loop_add(listener, EPOLLIN, &handler))
        admission_close_door();
}

void admission_close_door(void)
{
    loop_forget(door_listener);
    close_and_clear(&door_listener);
}
