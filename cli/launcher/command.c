// Starting the command, and standing in for it while the launcher has to stay.
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/stand_in/stand_in.h"
#include "cli/sys/clock.h"
#include "cli/sys/descriptors.h"

static const char *hint_for(const char *name)
{
    uint64_t rate[DIRECTIONS];
    if (parse_rate_pair(span_of(name), AUTO_ALLOWED, rate, TEXT_UNHEARD))
        return "; a rate goes after --rate";
    if (strchr(name, '/') != NULL)
        return access(name, F_OK) == 0 ? "; its interpreter is missing" : "";
    return strchr(name, '=') != NULL ? "; to set a variable, put env in front" : "";
}

int command_failure(const char *name)
{
    int error = errno;
    if (error == ENOENT) {
        complain("cannot run %s: not found%s", quoted(name), hint_for(name));
        return EXIT_NOT_FOUND;
    }
    complain("cannot run %s: %s", quoted(name), strerror(error));
    return EXIT_CANNOT_RUN;
}

int command_execute(char **command)
{
    execvp(command[0], command);
    return command_failure(command[0]);
}

static int64_t next_tick_ns(bool ticks)
{
    return ticks ? clock_now_ns() + PROGRESS_TICK_MS * NS_PER_MS : NEVER_NS;
}

static int await_child(pid_t child, void (*tick)(void *), void *context)
{
    int status;
    stand_in_for(child, 0);
    let_go_of_all_inherited();
    for (int64_t tick_ns = next_tick_ns(tick != NULL);;) {
        if (stand_in_wait(-1, tick_ns) == WAKE_TIME && tick != NULL) {
            tick(context);
            tick_ns = next_tick_ns(tick != NULL);
        }
        if (waitpid(child, &status, WNOHANG | WUNTRACED) != child)
            continue;
        if (!WIFSTOPPED(status))
            break;
        stand_in_stop(WSTOPSIG(status), -1);
    }
    stand_in_close();
    return status;
}

int command_supervise(const char *program, int (*start)(void *context), void (*tick)(void *context),
                      void *context)
{
    pid_t parent = getpid();
    pid_t child = stand_in_open() && stand_in_start_group_watch(program) ? fork() : -1;
    if (child < 0)
        fail("cannot start the command: %s", strerror(errno));
    if (child > 0)
        return await_child(child, tick, context);

    // SIGKILL is the one signal that cannot be passed on.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent && getppid() != 0) // which is one outside its process namespace
        raise(SIGKILL);
    stand_in_hand_over();
    _exit(start(context));
}

void command_end_like(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        exit(WEXITSTATUS(wait_status));
    int number = WTERMSIG(wait_status);
    // A core dump of ours would overwrite the command's.
    prctl(PR_SET_DUMPABLE, 0);
    stand_in_take_signal(number);
    exit(128 + number);
}
