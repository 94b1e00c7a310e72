// Outside the filter: gives a set-uid program its proxy's state, and tells the proxy what becomes
// of it.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/relay/channel.h"
#include "cli/relay/process.h"
#include "cli/relay/setid/request.h"
#include "cli/relay/setid/setid.h"
#include "core/base/base.h"
#include "core/base/kernel_abi.h"

static int channel;

// Only this process's own descriptors close on exec, so one of those that is in the way moves.
static bool put_in_place(int fd, int number)
{
    if (number == channel)
        channel = fcntl(channel, F_DUPFD_CLOEXEC, 0);
    if (fd == number)
        return fcntl(fd, F_SETFD, 0) == 0;
    bool is_done = dup2(fd, number) == number;
    close(fd);
    return is_done;
}

static struct request *map_request(int file)
{
    struct stat status;
    void *bytes = fstat(file, &status) == 0 && (size_t)status.st_size > sizeof(struct request)
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0)
                      : MAP_FAILED;
    close(file);
    return bytes != MAP_FAILED ? bytes : NULL;
}

// This process takes on the descriptors and the directory. NULL on failure.
static const struct request *receive_request(void)
{
    struct note note;
    for (int fd; channel_receive_fd(channel, &note, &fd) && fd >= 0;) {
        if (note.kind == NOTE_REQUEST)
            return map_request(fd);
        if (note.kind == NOTE_DESCRIPTOR ? !put_in_place(fd, note.value)
                                         : fchdir(fd) != 0 && errno != EACCES)
            return NULL;
        if (note.kind == NOTE_DIRECTORY)
            close(fd);
    }
    return NULL;
}

static char **take_words(char **text, size_t count)
{
    char **words = calloc(count + 1, sizeof *words);
    for (size_t i = 0; words && i < count; i++, *text += strlen(*text) + 1)
        words[i] = *text;
    return words;
}

// The caller may have moved itself, as podman does. That can be followed only where it is allowed.
static void join_cgroup(pid_t proxy)
{
    char path[PROCESS_PATH_SIZE];
    char *line = NULL;
    char *members = NULL;
    FILE *groups = fopen(process_path(path, proxy, "cgroup"), "re");
    while (groups && getline(&line, &(size_t){0}, groups) > 0 && !members)
        if (strncmp(line, "0::", 3) == 0 && asprintf(&members, "/sys/fs/cgroup%.*s/cgroup.procs",
                                                     (int)strcspn(line + 3, "\n"), line + 3) < 0)
            members = NULL;
    int fd = members ? open(members, O_WRONLY | O_CLOEXEC) : -1;
    if (fd >= 0)
        dprintf(fd, "0");
}

static _Noreturn void become_program(const struct request *request)
{
    char *text = (char *)(request + 1);
    char **path = take_words(&text, 1);
    char **argv = take_words(&text, request->argument_count);
    char **envp = take_words(&text, request->variable_count);
    if (setpgid(0, request->group) != 0)
        setsid(); // the proxy is in another session
    join_cgroup(request->proxy);
    umask(request->umask);
    setpriority(PRIO_PROCESS, 0, request->niceness);
    syscall(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, request->io_priority);
    sched_setscheduler(0, request->scheduling_policy, &request->scheduling);
    sched_setaffinity(0, sizeof request->processors, &request->processors);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        setrlimit(resource, &request->limits[resource]);
    channel_send(channel, NOTE_STARTED, getpid());
    for (int number = 1; number < NSIG; number++)
        signal(number, sigismember(&request->ignored, number) == 1 ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, &request->blocked, NULL);
    if (path && argv && envp)
        execve(*path, argv, envp);
    dprintf(STDERR_FILENO, "bwthrottle: cannot run a set-uid program: %s\n", strerror(errno));
    _exit(126);
}

static void tell_proxy(pid_t proxy, int status)
{
    if (WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP) {
        kill(proxy, SIGSTOP);
    } else if (WIFSTOPPED(status)) {
        channel_send(channel, NOTE_STOPPED, WSTOPSIG(status));
    } else {
        channel_send(channel, WIFCONTINUED(status) ? NOTE_CONTINUED : NOTE_EXITED, status);
        if (process_state(proxy) == 'T')
            kill(proxy, SIGCONT);
    }
}

// The proxy sends nothing more, so a readable channel means that it was killed.
static void follow(pid_t program, pid_t proxy)
{
    sigset_t child;
    struct signalfd_siginfo info;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    struct pollfd sources[] = {{channel, POLLIN, 0},
                               {signalfd(-1, &child, SFD_NONBLOCK), POLLIN, 0}};
    for (;;) {
        int status;
        while (waitpid(program, &status, WNOHANG | WUNTRACED | WCONTINUED) == program) {
            tell_proxy(proxy, status);
            if (WIFEXITED(status) || WIFSIGNALED(status))
                return;
        }
        poll(sources, COUNT_OF(sources), -1);
        if (sources[0].revents) {
            kill(program, SIGKILL);
            return;
        }
        while (read(sources[1].fd, &info, sizeof info) > 0)
            ;
    }
}

static void keep_only_channel(void)
{
    dup3(channel, STDIN_FILENO, O_CLOEXEC);
    channel = STDIN_FILENO;
    syscall(SYS_close_range, STDOUT_FILENO, ~0U, 0);
}

// Its parent has every signal blocked.
void keeper_start(int socket)
{
    if (fork() != 0) {
        close(socket);
        return;
    }
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    channel = socket;
    keep_only_channel();
    const struct request *request = receive_request();
    pid_t program = request ? fork() : -1;
    if (program == 0)
        become_program(request);
    keep_only_channel();
    if (program > 0)
        follow(program, request->proxy);
    _exit(0);
}
