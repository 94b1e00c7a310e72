// The launcher's side: it stands for the command towards its own parent.
#include "cli/relay/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/clock.h"
#include "cli/relay/channel.h"
#include "cli/relay/loop.h"
#include "cli/relay/process.h"
#include "cli/relay/server.h"
#include "cli/relay/sockets.h"

struct launcher {
    const struct relay_job *job;
    pid_t relay;
    pid_t command;
    int channel; // -1 once the relay has died
    int signals;
    int status;
    bool command_has_ended;
    bool was_told_to_end;
    bool is_done;
};

static bool asks_to_end(uint32_t number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

// The terminal signals the whole process group, and so does a command that signals its own. Only a
// hang-up goes to the session's leader alone.
static bool is_for_command(const struct launcher *launcher, const struct signalfd_siginfo *info)
{
    if (info->ssi_code == SI_KERNEL)
        return info->ssi_signo == SIGALRM || (info->ssi_signo == SIGHUP && getsid(0) == getpid());
    pid_t sender = (pid_t)info->ssi_pid;
    return info->ssi_signo != SIGCHLD && sender != launcher->relay && sender != launcher->command &&
           sender != getpid();
}

// With the relay gone, the command has become the launcher's own child.
static void reap_command(struct launcher *launcher)
{
    launcher->is_done = launcher->command == 0 || launcher->command_has_ended ||
                        waitpid(launcher->command, NULL, WNOHANG) != 0;
}

static void on_signal(struct launcher *launcher)
{
    struct signalfd_siginfo info;
    if (read(launcher->signals, &info, sizeof info) != sizeof info)
        return;
    launcher->was_told_to_end |= asks_to_end(info.ssi_signo);
    if (launcher->command_has_ended) {
        launcher->is_done = asks_to_end(info.ssi_signo); // the relay delivers the rest alone
    } else if (launcher->channel >= 0) {
        if (is_for_command(launcher, &info))
            channel_send(launcher->channel, NOTE_SIGNAL, (int)info.ssi_signo);
    } else {
        if (is_for_command(launcher, &info))
            kill(launcher->command, (int)info.ssi_signo);
        reap_command(launcher);
    }
}

static void on_relay_death(struct launcher *launcher)
{
    close_and_clear(&launcher->channel);
    waitpid(launcher->relay, NULL, 0);
    log_line(LEVEL_ERROR, "the relay has died: the command's connections were reset, and it can "
                          "make no more");
    launcher->status = OWN_FAILURE;
    reap_command(launcher);
}

static void on_note(struct launcher *launcher)
{
    struct note note;
    if (!channel_receive(launcher->channel, &note)) {
        on_relay_death(launcher);
        return;
    }
    if (note.kind == NOTE_STARTED) {
        launcher->command = note.value;
        return;
    }
    launcher->status = note.value;
    launcher->command_has_ended = true;
    // Whoever has just killed the command does not want to wait for its last bytes.
    launcher->is_done =
        note.kind != NOTE_EXITED || (launcher->was_told_to_end && WIFSIGNALED(note.value));
    if (note.kind == NOTE_FINISHED)
        waitpid(launcher->relay, NULL, 0);
}

static void follow(struct launcher *launcher)
{
    const struct relay_job *job = launcher->job;
    int64_t tick_ns = clock_now_ns() + job->tick_ms * NS_PER_MS;
    while (!launcher->is_done) {
        struct pollfd sources[] = {{launcher->signals, POLLIN, 0}, {launcher->channel, POLLIN, 0}};
        int64_t left_ns = tick_ns - clock_now_ns();
        if (job->tick && left_ns <= 0) {
            job->tick(job->context);
            tick_ns = clock_now_ns() + job->tick_ms * NS_PER_MS;
            continue;
        }
        poll(sources, COUNT_OF(sources), job->tick ? (int)(left_ns / NS_PER_MS) + 1 : -1);
        if (sources[0].revents)
            on_signal(launcher);
        else if (sources[1].revents)
            on_note(launcher);
    }
}

// When the command closes a pipe or a socket that it inherited, the other side must see that.
static void leave_to_command(pid_t self, int fd, void *context)
{
    (void)self;
    (void)context;
    if (fd == STDERR_FILENO || fcntl(fd, F_GETFD) != 0)
        return;
    if (fd < STDERR_FILENO)
        let_go_of(fd);
    else
        close(fd);
}

// Signals stay blocked afterwards, so that a late one cannot change how the launcher ends.
int relay_run(const struct relay_job *job)
{
    struct launcher launcher = {.job = job};
    struct signal_state inherited;
    sigset_t all;
    int ends[2];

    signals_hold(&all, &inherited);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    launcher.signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    if (launcher.signals < 0 || !channel_open(ends) || (launcher.relay = fork()) < 0) {
        say_cannot_start("cannot make its process", errno);
        return OWN_FAILURE;
    }
    if (launcher.relay == 0) {
        close(launcher.signals);
        close(ends[0]);
        server_run(job, &inherited, ends[1]);
    }
    close(ends[1]);
    launcher.channel = ends[0];
    process_each_fd(getpid(), leave_to_command, NULL);
    follow(&launcher);
    return launcher.status;
}
