#include "cli/relay/main/server.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/relay/job/step.h"
#include "cli/relay/main/admission.h"
#include "cli/relay/main/command.h"
#include "cli/relay/main/service.h"
#include "cli/relay/trap/abilities.h"
#include "cli/sys/channel.h"
#include "cli/sys/clock.h"
#include "cli/sys/descriptors.h"
#include "cli/sys/process.h"
#include "core/base/file_name.h"
#include "core/os/output.h"

// A script that has outlived the job's command may be about to start its next step.
#define LINGER_NS (250 * NS_PER_MS)

static const struct relay_job *job;
static int child_signals = -1;
static int owner = -1; // a pidfd, while the relay stays for that process

// Also the runners of set-uid programs, and threads that ended while they were traced.
static void on_child(struct io_handler *handler, uint32_t events)
{
    struct signalfd_siginfo info;
    int status;
    pid_t pid;
    (void)handler;
    (void)events;
    if (read(child_signals, &info, sizeof info) < 0)
        return;
    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED | __WALL)) > 0)
        command_note_status(pid, status);
    command_note_children(pid == 0);
}

// NULL, or what went wrong, with errno set.
static const char *open_loop(int door)
{
    static struct io_handler handler = {on_child};
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    child_signals = signalfd(-1, &child, SFD_NONBLOCK | SFD_CLOEXEC);
    if (!loop_open() || child_signals < 0 || !loop_add(child_signals, EPOLLIN, &handler))
        return errno == ENOSYS ? NEEDS_NEWER_KERNEL : "cannot set up its event loop";
    admission_open(service_prepare);
    if (door >= 0)
        admission_watch_door(&job->door, door);
    return NULL;
}

static void on_owner(struct io_handler *handler, uint32_t events)
{
    (void)handler;
    (void)events;
    loop_forget(owner);
    close_and_clear(&owner);
}

// A process of the job that has adopted the relay may be waiting for all its children to end.
static bool is_adopted_by_job(void)
{
    pid_t ancestor = getppid();
    while (ancestor > 1 && ancestor != job->door.owner)
        ancestor = process_parent(ancestor);
    return ancestor == job->door.owner;
}

static void stay_for_owner(void)
{
    static struct io_handler handler = {on_owner};
    owner = process_open_pidfd_of_process(job->door.owner);
    if (!loop_add(owner, EPOLLIN, &handler))
        close_and_clear(&owner);
}

static void write_message(const char *line, size_t length)
{
    const char *file = job->settings->log_file;
    if (file == NULL || file_descriptor_named(file) || output_append(file, line, length) != 0)
        steps_write_message(line, length);
}

struct kept {
    int fd[3];
};

static void let_go_unless_kept(pid_t self, int fd, void *context)
{
    const struct kept *kept = context;
    (void)self;
    bool is_kept =
        fd <= STDERR_FILENO || fd == kept->fd[0] || fd == kept->fd[1] || fd == kept->fd[2];
    for (unsigned i = 0; i < job->memberships->count; i++)
        is_kept |= fd == job->memberships->entries[i].pool.carried;
    if (!is_kept)
        close(fd);
}

// The relay keeps no pipe or directory busy, is not found by a search for the command's words, and
// is not held to the limits that were meant for one step.
static void stand_apart(struct kept kept)
{
    let_go_of(STDIN_FILENO);
    let_go_of(STDOUT_FILENO);
    if (fcntl(STDERR_FILENO, F_GETFD) != 0) // or one of the relay's own would get that number
        let_go_of(STDERR_FILENO);
    process_each_fd(getpid(), let_go_unless_kept, &kept);
    static char program[NAME_MAX + 1];
    job->memberships->program = strncat(program, job->memberships->program, NAME_MAX);
    for (char **word = job->words; *word; word++)
        memset(*word, 0, strlen(*word));
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        if (resource != RLIMIT_CORE && resource != RLIMIT_STACK && getrlimit(resource, &limit) == 0)
            setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
    if (chdir("/") != 0)
        log_line(LEVEL_INFO, "the relay cannot leave the working directory");
}

static _Noreturn void serve(bool lingers)
{
    int64_t busy_ns = clock_now_ns();
    let_go_of(STDERR_FILENO);
    log_setup(job->settings->log, write_message);
    for (;;) {
        bool is_busy = steps() || service_is_busy() || command_has_descendants();
        bool waits = is_busy || (owner >= 0 && !is_adopted_by_job());
        if (!waits && (!lingers || clock_now_ns() >= busy_ns + LINGER_NS))
            break;
        loop_turn(min_i64(service_next_ns(), waits ? NEVER_NS : busy_ns + LINGER_NS));
        if (is_busy)
            busy_ns = clock_now_ns();
        service_advance();
        command_advance();
        steps_free_ended();
    }
    admission_close_door();
    command_finish();
    _exit(0);
}

// It stays in the job's session, where a set-uid program that it starts finds the terminal.
_Noreturn void server_run_apart(const struct relay_job *given, int door, int first_step,
                                pid_t starter)
{
    job = given;
    if (door >= 0)
        admission_note_surroundings();
    setpgid(0, 0);
    stand_apart((struct kept){{door, first_step, -1}});
    service_open(job);
    const char *failure = open_loop(door);
    if (failure) {
        struct reply reply = {0};
        reply_refuse(&reply, failure, errno);
        message_send(first_step, &reply, sizeof reply, -1);
        _exit(0);
    }
    if (first_step >= 0)
        admission_expect(first_step, starter);
    if (door >= 0)
        stay_for_owner();
    serve(door >= 0);
}

// A parent in the command's session would keep its process group from being orphaned, and so change
// what stops it.
_Noreturn void server_run_as_parent(const struct relay_job *given, int door, int channel,
                                    bool command_is_relayed)
{
    int gate;
    job = given;
    to_launcher = channel;
    if (door >= 0)
        admission_note_surroundings();
    if (command_prepare(job, command_is_relayed, &gate)) {
        setsid();
        stand_apart((struct kept){{door, channel, gate}});
        service_open(job);
        if (command_start(gate, open_loop(door)))
            serve(false);
    }
    command_finish();
    _exit(0);
}
