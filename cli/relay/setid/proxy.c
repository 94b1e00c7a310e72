// Runs in place of a set-uid program, and stands in for it.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/relay/setid/request.h"
#include "cli/relay/setid/setid.h"
#include "cli/stand_in/forward.h"
#include "cli/stand_in/stand_in.h"
#include "cli/sys/channel.h"
#include "cli/sys/descriptors.h"
#include "cli/sys/process.h"
#include "core/base/environment.h"
#include "core/base/limit.h"
#include "core/base/log.h"
#include "core/base/span.h"
#include "core/os/output.h"

#define CANNOT_RUN (126 << 8) // as waitpid gives it

static int to_runner = -1;
static pid_t program;

bool proxy_is_self(void)
{
    struct span path = span_of((const char *)getauxval(AT_EXECFN));
    return span_take_prefix(&path, PROXY_PATH_START);
}

// The program gets the only copy, so that the other side sees its close. Ours close on exec.
static void give_descriptor(pid_t self, int fd, void *channel)
{
    (void)self;
    if (fcntl(fd, F_GETFD) == 0 && channel_send_fd(*(int *)channel, NOTE_DESCRIPTOR, fd, fd))
        let_go_of_inherited(fd);
}

static bool write_words(int file, char *const *words)
{
    for (; *words; words++)
        if (output_write(file, *words, strlen(*words) + 1) != 0)
            return false;
    return true;
}

static bool send_request(int channel, struct request *request, char **argv)
{
    int file = memfd_create("request", MFD_CLOEXEC);
    request->argument_count = word_count(argv);
    request->variable_count = word_count(environ);
    return output_write(file, (const char *)request, sizeof *request) == 0 &&
           write_words(file, argv) && write_words(file, environ) &&
           channel_send_fd(channel, NOTE_REQUEST, 0, file);
}

// Only for a sender who could have signalled the program itself.
static void on_refused_signal(const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    if (signal->ssi_uid != 0 && signal->ssi_uid != process_status_number(program, "\nUid:", 10))
        return;
    char line[LOG_LINE_MAX];
    snprintf(line, sizeof line,
             "cannot pass signal %d on to a set-uid program; send it to process %d", number,
             program);
    log_line(LEVEL_ERROR, line);
}

static int follow(void)
{
    forward_on_refusal(on_refused_signal);
    stand_in_for(program, 0);
    for (struct note note;;) {
        if (stand_in_wait(to_runner, NEVER_NS) != WAKE_READABLE)
            continue;
        if (!channel_receive(to_runner, &note))
            return -1;
        if (note.kind == NOTE_EXITED)
            return note.value;
        if (note.kind == NOTE_STOPPED)
            stand_in_stop(note.value, to_runner);
    }
}

// Signals are blocked by then, so none withdraws the call.
static bool tell_relay(int socket, enum proxy_word word)
{
    return syscall(SYS_getsockopt, socket, IPPROTO_TCP, PROXY_MARK, (long)word, NULL) == 0;
}

static bool ask_relay(char path[PATH_MAX])
{
    int ends[2];
    if (!channel_open(ends))
        return false;
    bool is_heard = tell_relay(ends[1], PROXY_ASKS);
    close_and_clear(&ends[1]);
    to_runner = ends[0];
    return is_heard && recv(to_runner, path, PATH_MAX, 0) > 0;
}

// Once it has asked for no_new_privs, its exec is not diverted.
static void run_without_privileges(const char *path, char **argv)
{
    tell_relay(to_runner, PROXY_GIVES_UP);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    stand_in_give_signals_back();
    execv(path, argv);
}

static int run_with_privileges(char **argv)
{
    if (!stand_in_start_group_watch(argv[0]) || !tell_relay(to_runner, PROXY_STARTS))
        return -1;
    process_each_fd(getpid(), give_descriptor, &to_runner);
    channel_send_fd(to_runner, NOTE_GO, 0, -1);
    int status = follow();
    stand_in_close();
    errno = ECONNRESET;
    return status;
}

int proxy_run(char **argv)
{
    static struct request request;
    struct note answer;
    char path[PATH_MAX] = "";
    int status = -1;
    log_setup(LEVEL_ERROR, output_to_stderr);
    state_describe(&request.state);
    if (stand_in_open() && ask_relay(path)) {
        if (channel_receive(to_runner, &answer))
            prctl(PR_SET_PTRACER, (long)answer.value);
        if (send_request(to_runner, &request, argv) && channel_receive(to_runner, &answer) &&
            answer.kind == NOTE_STARTED) {
            program = answer.value;
            status = run_with_privileges(argv);
        } else {
            run_without_privileges(path, argv);
        }
    }
    if (status != -1)
        return status;
    char line[LOG_LINE_MAX];
    snprintf(line, sizeof line,
             "cannot run a set-uid program outside the relay: %s; use bwthrottle --engine preload",
             strerror(errno));
    log_line(LEVEL_ERROR, line);
    return CANNOT_RUN;
}
