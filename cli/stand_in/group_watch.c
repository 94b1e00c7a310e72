#include "cli/stand_in/group_watch.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/sys/descriptors.h"
#include "core/base/base.h"
#include "core/base/kernel_abi.h"

#define NAME "(group-watch)"
#define CATCH_UP_MS 500

static pid_t watcher;
static int sightings = -1; // from it
static int requests = -1;  // to it: each is a notice, which may be empty, and is acknowledged

// A pattern that picks the launcher by its name or flags must not pick the group watch. One that
// picks the command by its arguments also picks the launcher, and so must. The kernel put them all
// in one block, which ends with the executable's name.
static void take_name(const char *program)
{
    char *start = program_invocation_name;
    prctl(PR_SET_NAME, NAME);
    if ((uintptr_t)program <= (uintptr_t)start || (uintptr_t)program > getauxval(AT_EXECFN))
        return;
    const char *end = memrchr(start, '\0', (size_t)(program - start));
    size_t size = end ? (size_t)(end - start) : 0;
    memset(start, ' ', size);
    memcpy(start, NAME, min_u64(size, sizeof NAME - 1));
}

static void keep_only(int one, int other)
{
    dup2(one, STDIN_FILENO);
    dup2(other, STDOUT_FILENO);
    syscall(SYS_close_range, STDERR_FILENO, ~0U, 0);
}

static _Noreturn void watch(const sigset_t *blocked)
{
    struct signalfd_siginfo info;
    struct notice notice;
    int signals = signalfd(-1, blocked, SFD_NONBLOCK);
    for (;;) {
        struct pollfd sources[] = {{STDIN_FILENO, POLLIN, 0}, {signals, POLLIN, 0}};
        poll(sources, COUNT_OF(sources), -1);
        while (read(signals, &info, sizeof info) == sizeof info)
            send(STDOUT_FILENO, &info, sizeof info, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sources[0].revents & POLLHUP)
            _exit(0);
        if (!sources[0].revents || !notice_receive(STDIN_FILENO, &notice))
            continue;
        if (notice.length > 0)
            manager_send(&notice);
        notice_close(&notice);
        send(STDIN_FILENO, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
}

static bool open_pair(int *ours, int *theirs)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        return false;
    *ours = above_standard_fds(ends[0]);
    *theirs = above_standard_fds(ends[1]);
    return *ours >= 0 && *theirs >= 0;
}

bool group_watch_start(const char *program, const sigset_t *blocked)
{
    int input;
    int output;
    if (!open_pair(&requests, &input) || !open_pair(&sightings, &output) || (watcher = fork()) < 0)
        return false;
    if (watcher == 0) {
        take_name(program);
        close(requests);
        keep_only(input, output);
        watch(blocked);
    }
    close(input);
    close(output);
    return true;
}

void group_watch_end(void)
{
    if (watcher <= 0)
        return;
    kill(watcher, SIGKILL);
    waitpid(watcher, NULL, 0);
    watcher = 0;
}

pid_t group_watch_pid(void)
{
    return watcher;
}

int group_watch_fd(void)
{
    return watcher > 0 ? sightings : -1;
}

bool group_watch_next(struct signalfd_siginfo *info)
{
    ssize_t got = recv(group_watch_fd(), info, sizeof *info, 0);
    if (got == 0)
        group_watch_end();
    return got == sizeof *info;
}

// A SIGSTOP to the group stops it, and a SIGCONT to the launcher alone would leave it so.
void group_watch_speak(const struct notice *notice)
{
    siginfo_t stop = {0};
    char word;
    if (watcher <= 0)
        return;
    if (waitid(P_PID, (id_t)watcher, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid != 0)
        kill(watcher, SIGCONT);
    while (recv(requests, &word, 1, 0) == 1) // a late one
        ;
    notice_send(requests, notice, NULL, 0);
    poll(&(struct pollfd){requests, POLLIN, 0}, 1, CATCH_UP_MS);
}

void group_watch_catch_up(void)
{
    group_watch_speak(&(struct notice){0});
}

void group_watch_leave_group(void)
{
    if (watcher > 0)
        setpgid(watcher, watcher);
}
