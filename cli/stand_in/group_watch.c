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

#define NAME "(witness)"
#define CATCH_UP_MS 500

static pid_t witness;
static int sightings = -1; // from it
static int requests = -1;  // to it: each is a notice, which may be empty, and is acknowledged

// A pattern that picks the launcher by its name or flags must not pick the witness. One that picks
// the command by its arguments also picks the launcher, and so must. The kernel put them all in one
// block, which ends with the executable's name.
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

bool witness_start(const char *program, const sigset_t *blocked)
{
    int input;
    int output;
    if (!open_pair(&requests, &input) || !open_pair(&sightings, &output) || (witness = fork()) < 0)
        return false;
    if (witness == 0) {
        take_name(program);
        close(requests);
        keep_only(input, output);
        watch(blocked);
    }
    close(input);
    close(output);
    return true;
}

void witness_end(void)
{
    if (witness <= 0)
        return;
    kill(witness, SIGKILL);
    waitpid(witness, NULL, 0);
    witness = 0;
}

pid_t witness_pid(void)
{
    return witness;
}

int witness_fd(void)
{
    return witness > 0 ? sightings : -1;
}

bool witness_next(struct signalfd_siginfo *info)
{
    ssize_t got = recv(witness_fd(), info, sizeof *info, 0);
    if (got == 0)
        witness_end();
    return got == sizeof *info;
}

// A SIGSTOP to the group stops it, and a SIGCONT to the launcher alone would leave it so.
void witness_speak(const struct notice *notice)
{
    siginfo_t stop = {0};
    char word;
    if (witness <= 0)
        return;
    if (waitid(P_PID, (id_t)witness, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid != 0)
        kill(witness, SIGCONT);
    while (recv(requests, &word, 1, 0) == 1) // a late one
        ;
    notice_send(requests, notice, NULL, 0);
    poll(&(struct pollfd){requests, POLLIN, 0}, 1, CATCH_UP_MS);
}

void witness_catch_up(void)
{
    witness_speak(&(struct notice){0});
}

void witness_leave_group(void)
{
    if (witness > 0)
        setpgid(witness, witness);
}
