// The play command: a scenario's commands, each at its time.
//
// With --job it works for a launcher, whose socket is its standard output. It sends a byte there
// once it is ready, starts the clock at the answer, and ends with that process.
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/ctl/base/commands.h"
#include "cli/sys/clock.h"
#include "core/base/kernel_abi.h"
#include "core/network/scenario.h"
#include "core/os/whole_file.h"

static struct scenario_step steps[SCENARIO_STEPS_MAX];
static struct scenario scenario = {.steps = steps};
static struct options commands[SCENARIO_STEPS_MAX];

static bool read_command(size_t index, const char *pool, struct text *why)
{
    static char *texts[SCENARIO_STEPS_MAX]; // which the commands point into
    char *words[STEP_WORDS_MAX + 1];
    struct options *command = &commands[index];
    texts[index] = strndup(steps[index].command.data, steps[index].command.length);
    if (texts[index] == NULL)
        return text_refuse(why, "out of memory");
    if (!scenario_split(texts[index], words, why) || !options_parse(command, words, why))
        return false;
    if (command->pool != NULL)
        return text_refuse(why,
                           "a scenario's commands name no pool, and values follow their flags");
    command->pool = pool;
    if (!command_check_step(command, why))
        return false;
    command->value[OPTION_QUIET] = "";
    return true;
}

static bool load(const struct options *options, struct text *why)
{
    static char *file;
    size_t size;
    file = whole_file_read(option_to_parse(options, OPTION_SCENARIO, why), SCENARIO_FILE_MAX_BYTES,
                           &size, why);
    if (file == NULL || !scenario_parse(&scenario, (struct span){file, size}, why))
        return false;
    for (size_t i = 0; i < scenario.count; i++) {
        char buffer[LOG_LINE_MAX];
        struct text reason = text_in(buffer, sizeof buffer);
        if (!read_command(i, options->pool, &reason))
            return line_refuse(steps[i].number, steps[i].line, buffer, why);
    }
    return true;
}

// False if the process behind `pidfd` ends first.
static bool await(int pidfd, int64_t due_ns)
{
    struct pollfd end = {.fd = pidfd, .events = POLLIN};
    for (;;) {
        int64_t left_ns = max_i64(due_ns - clock_now_ns(), 0);
        // The kernel may add a thousandth to a wait.
        int64_t wait_ns = left_ns > NS_PER_S ? left_ns - left_ns / 100 : left_ns;
        struct timespec wait = {(time_t)(wait_ns / NS_PER_S), (long)(wait_ns % NS_PER_S)};
        if (ppoll(&end, 1, &wait, NULL) > 0)
            return false;
        if (clock_now_ns() >= due_ns)
            return true;
    }
}

// It keeps nothing of the job's open but its standard error.
static bool hear_start(int pidfd)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    struct pollfd either[] = {{STDOUT_FILENO, POLLIN, 0}, {pidfd, POLLIN, 0}};
    syscall(SYS_close_range, STDERR_FILENO + 1, pidfd - 1, 0);
    syscall(SYS_close_range, pidfd + 1, INT_MAX, 0);
    return freopen("/dev/null", "r", stdin) != NULL && write(STDOUT_FILENO, "", 1) == 1 &&
           poll(either, COUNT_OF(either), -1) > 0 && either[1].revents == 0;
}

int command_play(const struct options *options)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    const char *job = options->value[OPTION_JOB];
    unsigned pid = 0;
    if (options->value[OPTION_SCENARIO] == NULL)
        return complain(EXIT_USAGE, "play needs --scenario FILE");
    if (!load(options, &why))
        return complain(EXIT_USAGE, buffer);
    if (job != NULL && !span_to_unsigned(span_of(job), INT_MAX, &pid))
        return complain(EXIT_USAGE, "--job takes a process's number");
    int pidfd = job != NULL ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    if (job != NULL && pidfd < 0)
        return complain(EXIT_FAILURE, strerror(errno));
    uint64_t step = 0;
    int status = 0;
    while (status == 0 && scenario_due_ns(&scenario, step) == 0)
        status = command_run_step(&commands[step++]);
    if (status != 0 || (job != NULL && !hear_start(pidfd)))
        return status;
    int64_t began_ns = clock_now_ns();
    while (scenario_due_ns(&scenario, step) != NEVER_NS &&
           await(pidfd, began_ns + scenario_due_ns(&scenario, step))) {
        step = scenario_catch_up(&scenario, step, clock_now_ns() - began_ns);
        status |= command_run_step(&commands[step++ % scenario.count]);
        if (status != 0 && job == NULL)
            break;
    }
    return status;
}
