#include "cli/stand_in/stand_in.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "cli/stand_in/forward.h"
#include "cli/stand_in/group_watch.h"
#include "cli/stand_in/manager.h"
#include "cli/sys/clock.h"
#include "cli/sys/descriptors.h"
#include "core/base/base.h"

static pid_t launcher;
static pid_t command;
static pid_t helper;
static int signals = -1;
static sigset_t all;
static sigset_t callers_mask;
static struct sigaction callers_child_action;

bool stand_in_open(void)
{
    sigfillset(&all);
    sigdelset(&all, SIGBUS); // its handler deals with a pool file that was truncated
    sigprocmask(SIG_BLOCK, &all, &callers_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &callers_child_action);
    launcher = getpid();
    signals = above_standard_fds(signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC));
    return signals >= 0 && manager_open();
}

bool stand_in_start_group_watch(const char *program)
{
    return group_watch_start(program, &all);
}

void stand_in_hand_over(void)
{
    manager_introduce(launcher);
    stand_in_give_signals_back();
}

void stand_in_give_signals_back(void)
{
    sigaction(SIGCHLD, &callers_child_action, NULL);
    sigprocmask(SIG_SETMASK, &callers_mask, NULL);
}

static void pass_notices_on(void)
{
    struct notice notice;
    while (manager_receive(&notice, command)) {
        if (notice.sender == command)
            manager_send(&notice);
        else if (notice.is_from_job)
            group_watch_speak(&notice);
        notice_close(&notice);
    }
}

void stand_in_for(pid_t new_command, pid_t new_helper)
{
    if (command != 0)
        pass_notices_on();
    command = new_command;
    helper = new_helper;
    forward_to(command);
}

static bool asks_to_end(uint32_t number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

// All of them, so that the group watch's word on one never comes first. The most urgent news wins.
static enum wake read_signals(void)
{
    struct signalfd_siginfo info;
    enum wake wake = WAKE_TIME;
    while (read(signals, &info, sizeof info) == sizeof info) {
        bool is_sent = info.ssi_code <= 0;
        pid_t sender = (pid_t)info.ssi_pid;
        if (info.ssi_signo == SIGCHLD && wake == WAKE_TIME)
            wake = WAKE_CHILD;
        if (is_sent ? sender == launcher || (sender == helper && helper != 0)
                    : info.ssi_signo == SIGCHLD)
            continue;
        forward_hold(&info);
        if (asks_to_end(info.ssi_signo))
            wake = WAKE_TOLD_TO_END;
    }
    return wake;
}

static int timeout_ms(int64_t deadline_ns)
{
    if (deadline_ns == NEVER_NS)
        return -1;
    return (int)min_i64(max_i64(deadline_ns - clock_now_ns() + NS_PER_MS - 1, 0) / NS_PER_MS,
                        INT32_MAX);
}

// News of the command's end comes before any signal is passed on, since its number is free by then.
enum wake stand_in_wait(int fd, int64_t deadline_ns)
{
    for (;;) {
        struct pollfd sources[] = {{fd, POLLIN, 0},
                                   {signals, POLLIN, 0},
                                   {group_watch_fd(), POLLIN, 0},
                                   {command != 0 ? manager_fd() : -1, POLLIN, 0}};
        poll(sources, COUNT_OF(sources), timeout_ms(min_i64(deadline_ns, forward_due_ns())));
        enum wake wake = read_signals();
        if (wake != WAKE_TIME || sources[0].revents)
            return wake != WAKE_TIME ? wake : WAKE_READABLE;
        if (sources[3].revents)
            pass_notices_on();
        forward_advance();
        if (clock_now_ns() >= deadline_ns)
            return WAKE_TIME;
    }
}

static void raise_blocked(int number, sigset_t *only)
{
    sigemptyset(only);
    sigaddset(only, number);
    signal(number, SIG_DFL);
    raise(number);
}

static void let_in(const sigset_t *only)
{
    sigprocmask(SIG_UNBLOCK, only, NULL);
    sigprocmask(SIG_BLOCK, only, NULL);
}

// A SIGCONT after the raise takes the pending signal away, and one before it shows in `fd`.
void stand_in_stop(int number, int fd)
{
    sigset_t only;
    read_signals();
    forward_forget_stops();
    raise_blocked(number, &only);
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 1)
        sigtimedwait(&only, NULL, &(struct timespec){0});
    else
        let_in(&only);
}

void stand_in_take_signal(int number)
{
    sigset_t only;
    raise_blocked(number, &only);
    let_in(&only);
}

bool stand_in_needs(pid_t child)
{
    return child == group_watch_pid();
}

void stand_in_close(void)
{
    stand_in_for(0, 0);
    group_watch_end();
}
