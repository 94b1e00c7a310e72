// The play command: a scenario's commands, each at its time.
//
// With --job it works for a launcher, whose socket is its standard output. It sends a byte there
// once it is ready, starts the clock at the answer, and ends with that process's job.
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
#include "cli/ctl/model/target.h"
#include "cli/sys/clock.h"
#include "cli/sys/descriptors.h"
#include "core/base/kernel_abi.h"
#include "core/network/scenario.h"
#include "core/os/whole_file.h"

#define JOB_LOOK_NS (100 * NS_PER_MS)

// The launcher's job.
struct audience {
    int command; // a pidfd, until it has ended
    uint32_t job;
    struct shared_pool pool;
};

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

static bool find_audience(struct audience *audience, const char *pool, pid_t launcher)
{
    static struct shared_member members[SHARED_SLOTS];
    audience->command = above_standard_fds((int)syscall(SYS_pidfd_open, launcher, 0));
    if (audience->command < 0)
        complain(EXIT_FAILURE, strerror(errno));
    if (audience->command < 0 || open_or_complain(pool, &audience->pool) != 0)
        return false;
    for (size_t i = shared_members(&audience->pool, members); i-- > 0;)
        audience->job = members[i].pid == launcher ? members[i].job : audience->job;
    return true;
}

// The command may have left a daemon, or bytes that wait for an outage to end.
static bool job_runs(const struct audience *audience)
{
    static struct shared_job jobs[JOBS_MAX];
    for (size_t i = shared_jobs(&audience->pool, jobs); i-- > 0;)
        if (jobs[i].id == audience->job)
            return true;
    return false;
}

// False if the job ends first. Without a launcher, `audience` has no command and no pool.
static bool await(struct audience *audience, int64_t due_ns)
{
    for (;;) {
        bool is_looking = audience->command < 0 && audience->pool.page != NULL;
        int64_t left_ns = max_i64(due_ns - clock_now_ns(), 0);
        if (is_looking && !job_runs(audience))
            return false;
        // The kernel may add a thousandth to a wait.
        int64_t wait_ns = left_ns > NS_PER_S ? left_ns - left_ns / 100 : left_ns;
        wait_ns = is_looking ? min_i64(wait_ns, JOB_LOOK_NS) : wait_ns;
        struct timespec wait = {(time_t)(wait_ns / NS_PER_S), (long)(wait_ns % NS_PER_S)};
        if (ppoll(&(struct pollfd){audience->command, POLLIN, 0}, 1, &wait, NULL) > 0) {
            close(audience->command);
            audience->command = -1;
            let_go_of(STDERR_FILENO);
        } else if (left_ns == 0) {
            return true;
        }
    }
}

// `set` would make a pool that has ended, and keep it.
static bool pool_runs(const char *name)
{
    struct shared_pool pool;
    if (open_or_complain(name, &pool) != 0)
        return false;
    shared_close(&pool);
    return true;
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
    struct audience audience = {.command = -1};
    if (job != NULL ? !find_audience(&audience, options->pool, (pid_t)pid)
                    : !pool_runs(options->pool))
        return EXIT_FAILURE;
    uint64_t step = 0;
    int status = 0;
    while (status == 0 && scenario_due_ns(&scenario, step) == 0)
        status = command_run_step(&commands[step++]);
    if (status != 0 || (job != NULL && !hear_start(audience.command)))
        return status;
    int64_t began_ns = clock_now_ns();
    while (scenario_due_ns(&scenario, step) != NEVER_NS &&
           await(&audience, began_ns + scenario_due_ns(&scenario, step))) {
        if (job != NULL ? shared_state_has(&audience.pool, STATE_ENDED) : !pool_runs(options->pool))
            return EXIT_FAILURE;
        step = scenario_catch_up(&scenario, step, clock_now_ns() - began_ns);
        status |= command_run_step(&commands[step++ % scenario.count]);
        if (status != 0 && job == NULL)
            break;
    }
    return status;
}
