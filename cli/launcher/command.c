// Starting the command, and standing in for it while the launcher has to stay.
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/signals.h"

static const char *hint_for(const char *name)
{
    uint64_t rate[DIRECTIONS];
    if (parse_rate_pair(span_of(name), RATE_PLAIN, rate, TEXT_UNHEARD))
        return "; a rate goes after --rate";
    if (strchr(name, '/') != NULL)
        return access(name, F_OK) == 0 ? "; its interpreter is missing" : "";
    return strchr(name, '=') != NULL ? "; to set a variable, put env in front" : "";
}

int command_execute(char **command)
{
    execvp(command[0], command);
    int error = errno;
    if (error == ENOENT) {
        complain("cannot run %s: not found%s", quoted(command[0]), hint_for(command[0]));
        return EXIT_NOT_FOUND;
    }
    complain("cannot run %s: %s", quoted(command[0]), strerror(error));
    return EXIT_CANNOT_RUN;
}

// What the terminal sends goes to the whole process group, so the command has it already.
static void pass_on(pid_t child, const siginfo_t *info)
{
    bool for_the_leader_alone = info->si_signo == SIGHUP && getsid(0) == getpid();
    if ((info->si_code <= 0 && info->si_pid != child) || for_the_leader_alone)
        kill(child, info->si_signo);
}

// Stops or ends as the command did, which is how a shell learns of it.
static void take_signal(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

static int await_child(pid_t child, const sigset_t *signals, void (*tick)(void *), void *context)
{
    for (;;) {
        int status;
        siginfo_t info;
        int number = sigtimedwait(signals, &info,
                                  &(struct timespec){.tv_nsec = PROGRESS_TICK_MS * NS_PER_MS});
        if (number > 0 && number != SIGCHLD)
            pass_on(child, &info);
        if (waitpid(child, &status, WNOHANG | WUNTRACED) != child)
            tick(context);
        else if (WIFSTOPPED(status))
            take_signal(WSTOPSIG(status));
        else
            return status;
    }
}

int command_supervise(int (*start)(void *context), void (*tick)(void *context), void *context)
{
    sigset_t signals;
    struct signal_state callers;
    signals_hold(&signals, &callers);

    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        fail("cannot start the command: %s", strerror(errno));
    if (child > 0)
        return await_child(child, &signals, tick, context);

    // SIGKILL is the one signal that cannot be passed on.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
    signals_give_back(&callers);
    _exit(start(context));
}

void command_end_like(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        exit(WEXITSTATUS(wait_status));
    int number = WTERMSIG(wait_status);
    // A core dump of ours would overwrite the command's.
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    take_signal(number);
    exit(128 + number);
}
