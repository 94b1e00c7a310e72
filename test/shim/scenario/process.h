// Threads, children and signals.
#ifndef TEST_SHIM_SCENARIO_PROCESS_H
#define TEST_SHIM_SCENARIO_PROCESS_H

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "test/shim/scenario/link.h"

#define CASES_MAX 64
#define CASE_TIMEOUT_S 15
#define NOBODY 65534

static bool threads_forbidden;

static inline void set_process_limit(bool lifted)
{
    struct rlimit limit;
    if (!threads_forbidden)
        return;
    getrlimit(RLIMIT_NPROC, &limit);
    limit.rlim_cur = lifted ? limit.rlim_max : 0;
    CHECK_EQ(setrlimit(RLIMIT_NPROC, &limit), 0);
}

// From here on the shim cannot start its refiller. Root is exempt from the limit, so it steps down.
static inline void forbid_threads(void)
{
    if (geteuid() == 0 && setuid(NOBODY) != 0) {
        skip_if_refused(kernel(SYS_setuid, NOBODY), "root cannot step down here");
        CHECK(!"root can step down");
    }
    prctl(PR_SET_DUMPABLE, 1);
    threads_forbidden = true;
    set_process_limit(false);
    pid_t child = fork();
    if (child == 0)
        _exit(EXIT_SUCCESS);
    if (child > 0)
        check_skip("RLIMIT_NPROC is not enforced here");
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    set_process_limit(true);
    CHECK_EQ(pthread_create(&thread, NULL, run, argument), 0);
    set_process_limit(false);
    return thread;
}

static inline pthread_t start_thread_on(void *(*run)(void *), intptr_t number)
{
    return start_thread(run, (void *)number);
}

static inline pid_t start_child(void)
{
    set_process_limit(true);
    pid_t child = fork();
    CHECK_GE(child, 0);
    set_process_limit(false);
    if (child == 0)
        alarm(CASE_TIMEOUT_S);
    return child;
}

static inline int status_of(pid_t child)
{
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    return status;
}

static inline void check_ends_well(pid_t child)
{
    CHECK_GT(child, 0);
    CHECK_EQ(status_of(child), 0);
}

static inline pid_t start_case(void (*run)(int index), int index, struct check_delay *delay)
{
    pid_t child = start_child();
    if (child != 0)
        return child;
    check_delay = delay;
    check_case("number %d", index);
    run(index);
    exit(EXIT_SUCCESS);
}

// Runs the cases side by side, each in a process, and so with a limit, of its own. Those that were
// too slow run again without the others.
static inline void each_case(int count, void (*run)(int index))
{
    struct check_delay *delays = check_share_delays(count);
    pid_t children[CASES_MAX];
    bool over[CASES_MAX] = {false};
    int passed = 0;
    int skipped = 0;
    int at_once = getenv("TEST_SLACK_MS") ? 3 : count; // more would swamp an emulated machine

    CHECK_LE(count, CASES_MAX);
    for (int tries = 1; passed + skipped < count; tries++) {
        int failed = 0;
        for (int i = 0, next = 0; i < count; i++) {
            for (; next < count && next < i + at_once; next++)
                children[next] = over[next] ? 0 : start_case(run, next, &delays[next]);
            if (over[i])
                continue;
            int verdict = check_await(children[i], &delays[i]);
            if (verdict == EXIT_FAILURE)
                printf("# case %d failed\n", i);
            over[i] = verdict != CHECK_TOO_SLOW;
            passed += verdict == EXIT_SUCCESS;
            skipped += verdict == CHECK_SKIPPED;
            failed += verdict == EXIT_FAILURE;
        }
        CHECK_EQ(failed, 0);
        CHECK(passed + skipped == count || check_may_try_again(tries));
    }
    if (passed == 0)
        check_skip("no case can run here");
}

// An unlimited child that sends a stretch of the payload after a while.
static inline void feed_later(int fd, long delay_ms, long offset, long size)
{
    if (start_child() != 0)
        return;
    sleep_ms(delay_ms);
    feed(fd, offset, size);
    _exit(EXIT_SUCCESS);
}

static inline int count_entries(const char *path)
{
    DIR *directory = opendir(path);
    int count = 0;
    CHECK(directory != NULL);
    for (struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

static inline int count_threads(void)
{
    return count_entries("/proc/self/task");
}

// Leaves the process with the refiller's thread, which lingers after a wait.
static inline void wait_once(int fd)
{
    int before = count_threads();
    for (int round = 0; count_threads() == before; round++) {
        CHECK_LT(round, 20);
        CHECK_GT(write(fd, payload, burst), 0);
        // Beside another allocator, only a wait for readiness starts it.
        while (send(fd, payload, burst, MSG_DONTWAIT) > 0)
            ;
        CHECK_EQ(poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1), 1);
    }
}

static inline void handle(int number, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    CHECK_EQ(sigaction(number, &action, NULL), 0);
}

// Again and again, so that one signal falls inside the next call however late that starts.
static inline timer_t signal_every_us(int number, long us)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    struct itimerspec times = {{0, us * 1000}, {0, us * 1000}};
    timer_t timer;
    CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    CHECK_EQ(timer_settime(timer, 0, &times, NULL), 0);
    return timer;
}

#endif
