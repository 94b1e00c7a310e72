// Runs in place of a set-uid program, and stands in for it.
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/relay/channel.h"
#include "cli/relay/descriptors.h"
#include "cli/relay/process.h"
#include "cli/relay/setid/request.h"
#include "cli/relay/setid/setid.h"
#include "cli/stand_in/stand_in.h"
#include "core/base/environment.h"
#include "core/base/limit.h"
#include "core/base/log.h"
#include "core/base/span.h"
#include "core/os/output.h"

#define CANNOT_RUN (126 << 8) // as waitpid gives it

bool proxy_is_self(void)
{
    struct span path = span_of((const char *)getauxval(AT_EXECFN));
    return span_take_prefix(&path, "/proc/") && span_take_suffix(&path, PROXY_PATH_END);
}

static void describe_self(struct request *request, char **argv)
{
    *request = (struct request){.proxy = getpid(),
                                .group = getpgrp(),
                                .umask = umask(0),
                                .niceness = getpriority(PRIO_PROCESS, 0),
                                .io_priority = (int)syscall(SYS_ioprio_get, IOPRIO_OF_PROCESS, 0),
                                .scheduling_policy = sched_getscheduler(0),
                                .argument_count = word_count(argv),
                                .variable_count = word_count(environ)};
    sigprocmask(SIG_BLOCK, NULL, &request->blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&request->ignored, number);
    }
    sched_getparam(0, &request->scheduling);
    sched_getaffinity(0, sizeof request->processors, &request->processors);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        getrlimit(resource, &request->limits[resource]);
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

static bool send_request(int channel, const struct request *request, char *path, char **argv)
{
    process_each_fd(getpid(), give_descriptor, &channel);
    int directory = open("/proc/self/cwd", O_PATH | O_CLOEXEC);
    int file = memfd_create("request", MFD_CLOEXEC);
    return output_write(file, (const char *)request, sizeof *request) == 0 &&
           write_words(file, (char *[]){path, NULL}) && write_words(file, argv) &&
           write_words(file, environ) && channel_send_fd(channel, NOTE_DIRECTORY, 0, directory) &&
           channel_send_fd(channel, NOTE_REQUEST, 0, file);
}

static int follow(int channel)
{
    for (struct note note;;) {
        if (stand_in_wait(channel, NEVER_NS) != WAKE_READABLE)
            continue;
        if (!channel_receive(channel, &note))
            return -1;
        if (note.kind == NOTE_EXITED)
            return note.value;
        if (note.kind == NOTE_STARTED)
            stand_in_for(note.value, 0);
        else if (note.kind == NOTE_STOPPED)
            stand_in_stop(note.value, channel);
    }
}

// Signals are blocked by then, so none withdraws the question.
static bool ask_relay(int ends[2], char path[PATH_MAX])
{
    long result = syscall(SYS_getsockopt, ends[1], IPPROTO_TCP, PROXY_MARK, NULL, NULL);
    close_and_clear(&ends[1]);
    return result == 0 && recv(ends[0], path, PATH_MAX, 0) > 0;
}

int proxy_run(char **argv)
{
    struct request request;
    char path[PATH_MAX] = "";
    int ends[2];
    describe_self(&request, argv);
    bool has_begun = stand_in_open() && stand_in_call_witness(argv[0]) && channel_open(ends) &&
                     ask_relay(ends, path) && send_request(ends[0], &request, path, argv);
    int status = has_begun ? follow(ends[0]) : -1;
    int error = has_begun ? ECONNRESET : errno;
    stand_in_close();
    if (status != -1)
        return status;
    char line[LOG_LINE_MAX];
    snprintf(line, sizeof line,
             "cannot run a set-uid program outside the relay: %s; use bwthrottle --engine preload",
             strerror(error));
    log_setup(LEVEL_ERROR, output_to_stderr);
    log_line(LEVEL_ERROR, line);
    return CANNOT_RUN;
}
