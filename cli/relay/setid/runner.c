// Outside the filter: gives a set-uid program its proxy's state, and tells the proxy what becomes
// of it.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/relay/setid/request.h"
#include "cli/relay/setid/setid.h"
#include "cli/relay/trap/trace.h"
#include "cli/sys/channel.h"
#include "cli/sys/process.h"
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

static bool receive_descriptors(void)
{
    struct note note;
    for (int fd; channel_receive_fd(channel, &note, &fd);) {
        if (note.kind == NOTE_GO)
            return true;
        if (fd < 0 || !put_in_place(fd, note.value))
            return false;
    }
    return false;
}

static char **take_words(char **text, size_t count)
{
    char **words = calloc(count + 1, sizeof *words);
    for (size_t i = 0; words && i < count; i++, *text += strlen(*text) + 1)
        words[i] = *text;
    return words;
}

// It needs room for one descriptor more than the proxy has, so that limit is lifted meanwhile.
static _Noreturn void become_program(const struct runner_order *order,
                                     const struct request *request)
{
    static struct process_state state;
    state = request->state;
    state.confines = order->confines;
    char *text = (char *)(request + 1);
    char **argv = take_words(&text, request->argument_count);
    char **envp = take_words(&text, request->variable_count);
    const struct rlimit *files = &state.confines.limits[RLIMIT_NOFILE];
    if (setpgid(0, order->group) != 0)
        setsid(); // the proxy is in another session
    bool is_alike = argv && envp && state_take_on(&state);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files->rlim_max, files->rlim_max});
    channel_send(channel, is_alike ? NOTE_STARTED : NOTE_REFUSED, getpid());
    if (!is_alike || !receive_descriptors())
        _exit(126);
    setrlimit(RLIMIT_NOFILE, files);
    state_take_on_signals(&state);
    execve(order->path, argv, envp);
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
        if (process_state(proxy) == 'T' || process_state(proxy) == 't')
            kill(proxy, SIGCONT);
    }
}

// A traced process stops for its tracer before each stop of its own, and after it.
static void let_proxy_go_on(pid_t proxy)
{
    for (siginfo_t stop = {0};
         waitid(P_PID, (id_t)proxy, &stop, WSTOPPED | WNOHANG | __WALL) == 0 && stop.si_pid != 0;
         stop.si_pid = 0) {
        bool is_event = stop.si_status >> 8 != 0;
        bool is_stopped = is_event && (stop.si_status & 0xff) != SIGTRAP;
        ptrace(is_stopped ? PTRACE_LISTEN : PTRACE_CONT, proxy, 0, is_event ? 0L : stop.si_status);
    }
}

// A program that has taken its owner's real id cannot be killed along with its proxy. But a parent
// hears of a traced child's death only once the tracer has gone, and that is when the program has.
static void follow(pid_t program, pid_t proxy)
{
    sigset_t child;
    struct signalfd_siginfo info;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    struct pollfd sources[] = {{channel, 0, 0}, {signalfd(-1, &child, SFD_NONBLOCK), POLLIN, 0}};
    trace_seize(proxy);
    for (;;) {
        int status;
        while (waitpid(program, &status, WNOHANG | WUNTRACED | WCONTINUED) == program) {
            tell_proxy(proxy, status);
            if (WIFEXITED(status) || WIFSIGNALED(status))
                return;
        }
        let_proxy_go_on(proxy);
        poll(sources, COUNT_OF(sources), -1);
        if (sources[0].revents) {
            kill(program, SIGKILL);
            sources[0].fd = -1;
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

// Nothing that the proxy says is read before this process has the proxy's rights, and no more. It
// stays undumpable if it has changed its user, and could then not open its own score.
static _Noreturn void keep(const struct runner_order *order)
{
    struct note note;
    int file = -1;
    keep_only_channel();
    int oom_score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    channel_send(channel, NOTE_FORKED, getpid());
    if (fchdir(process_open(order->proxy, "cwd", O_PATH | O_DIRECTORY)) == 0 &&
        state_take_on_rights(order->rights))
        channel_receive_fd(channel, &note, &file);
    const struct request *request = map_request(file);
    dprintf(oom_score, "%s", order->confines.oom_score);
    keep_only_channel();
    pid_t program = request ? fork() : -1;
    if (program == 0)
        become_program(order, request);
    keep_only_channel();
    if (program > 0)
        follow(program, order->proxy);
    _exit(0);
}

// Its parent has every signal blocked.
void runner_start(int socket, const struct runner_order *order)
{
    if (fork() != 0) {
        close(socket);
        return;
    }
    channel = socket;
    keep(order);
}
