#include "cli/relay/main/stops.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/relay/loop/loop.h"
#include "cli/sys/channel.h"
#include "cli/sys/clock.h"
#include "cli/sys/process.h"

// Only a parent hears of a SIGSTOP, so the relay has to look.
#define LOOK_NS (250 * NS_PER_MS)

static void look_at_launcher(void);

static struct timer timer = {.ring = look_at_launcher};
static pid_t launcher;
static pid_t command; // 0 once it has ended
static const int *to_launcher;
static bool command_is_stopped;
static bool launcher_stopped_first;
static bool launcher_followed; // the command into its stop

void stops_open(pid_t launcher_pid, pid_t command_pid, const int *channel)
{
    launcher = launcher_pid;
    command = command_pid;
    to_launcher = channel;
    timer_set(&timer, clock_now_ns() + LOOK_NS);
}

static void look_at_launcher(void)
{
    if (command == 0 || getppid() != launcher)
        return;
    bool is_stopped = process_state(launcher) == 'T';
    if (is_stopped ? !command_is_stopped : launcher_stopped_first) {
        launcher_stopped_first = is_stopped;
        kill(command, is_stopped ? SIGSTOP : SIGCONT);
    }
    timer_set(&timer, clock_now_ns() + LOOK_NS);
}

// The launcher takes the other stop signals itself, since it has them blocked.
static void stop_launcher(int number)
{
    if (number == SIGSTOP)
        kill(launcher, SIGSTOP);
    else
        channel_send(*to_launcher, NOTE_STOPPED, number);
}

void stops_follow(int status)
{
    command_is_stopped = WIFSTOPPED(status);
    if (!command_is_stopped && !WIFCONTINUED(status))
        command = 0;
    if (getppid() != launcher || (command_is_stopped && launcher_stopped_first))
        return;
    if (command_is_stopped) {
        launcher_followed = true;
        stop_launcher(WSTOPSIG(status));
        return;
    }
    launcher_stopped_first = false;
    if (WIFCONTINUED(status))
        channel_send(*to_launcher, NOTE_CONTINUED, 0);
    // A stop that was not ours may be a new one, and stands while the command lives.
    if (launcher_followed || command == 0)
        kill(launcher, SIGCONT);
    launcher_followed = false;
}
