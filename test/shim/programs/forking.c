// Every way of making a process or ending a thread, while the limiter is busy.
#include <fcntl.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "test/shim/scenario/scenario.h"

#define CHILDREN 12

// Keeps the shim's lock taken for much of the time.
static void *churn(void *fd)
{
    int set = epoll_create1(0);
    for (;;) {
        int copy = dup((int)(intptr_t)fd);
        epoll_ctl(set, EPOLL_CTL_ADD, copy, &(struct epoll_event){EPOLLOUT, {.fd = copy}});
        send(copy, payload, 2000, MSG_DONTWAIT);
        epoll_ctl(set, EPOLL_CTL_DEL, copy, NULL);
        close(copy);
    }
    return NULL;
}

static void check_children_are_limited(pid_t (*make_child)(void))
{
    int busy = plain_link().near;
    pthread_t threads[] = {start_thread_on(send_for_ever, busy), start_thread_on(churn, busy),
                           start_thread_on(send_for_ever, udp_link().near)};
    pid_t children[CHILDREN];
    for (int i = 0; i < CHILDREN; i++) {
        int inherited = plain_link().near;
        sleep_ms(3);
        children[i] = make_child();
        if (children[i] == 0) {
            // The far end of `busy` has room for one more load.
            CHECK_LIMITED(i == 0 ? busy : i % 2 ? inherited : plain_link().near);
            _exit(0);
        }
    }
    for (int i = 0; i < 3; i++)
        pthread_cancel(threads[i]);
    CHECK_LIMITED(plain_link().near);
    for (int i = 0; i < CHILDREN; i++)
        check_ends_well(children[i]);
}

TEST(children_forked_while_threads_wait_are_limited)
{
    check_children_are_limited(fork);
}

#if __GLIBC_PREREQ(2, 34)
TEST(children_of__Fork_are_limited)
{
    check_children_are_limited(_Fork);
}
#endif

static pid_t raw_clone(void)
{
    return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

TEST(children_of_a_raw_clone_are_limited)
{
    check_children_are_limited(raw_clone);
}

// Such a loop takes a short count for a full buffer, and waits for the next edge.
static void send_on_edges(int set, int fd, ssize_t left)
{
    for (ssize_t sent = 0; left > 0; left -= sent) {
        CHECK_EQ(epoll_wait(set, &(struct epoll_event){0}, 1, 5000), 1);
        sent = send(fd, payload, left, MSG_DONTWAIT);
        CHECK_GT(sent, 0);
    }
}

TEST(an_edge_triggered_loop_goes_on_in_a_child_whatever_other_threads_were_doing)
{
    pthread_t thread = start_thread_on(churn, plain_link().near);
    pid_t children[3 * CHILDREN];
    for (int i = 0; i < 3 * CHILDREN; i++) {
        int fd = plain_link().near;
        int set = epoll_create1(0);
        struct epoll_event event = {.events = EPOLLOUT | EPOLLET};
        CHECK_EQ(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), 0);
        sleep_ms(1);
        children[i] = fork();
        if (children[i] == 0) {
            int64_t start_ms = now_ms();
            send_on_edges(set, fd, 3 * burst);
            CHECK_PACED(start_ms, 3 * burst);
            _exit(0);
        }
    }
    pthread_cancel(thread);
    for (int i = 0; i < 3 * CHILDREN; i++)
        check_ends_well(children[i]);
}

static void *flush_all_streams(void *fd)
{
    FILE *stream = fdopen((int)(intptr_t)fd, "w");
    setvbuf(stream, NULL, _IOFBF, BUFSIZ);
    for (int i = 0; i < 8; i++) {
        fwrite(payload, 1, AMOUNT / 8, stream);
        fflush(NULL);
    }
    return NULL;
}

// fflush(NULL) holds a lock of libc's that fork needs too.
TEST(fork_does_not_deadlock_with_a_thread_that_flushes_a_socket)
{
    struct link link = plain_link();
    int64_t start_ms = now_ms();
    start_thread_on(flush_all_streams, link.near);
    while (unread_bytes(link.far) < AMOUNT) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        check_ends_well(child);
        sleep_ms(10);
    }
    CHECK_PACED(start_ms, AMOUNT);
}

static volatile pid_t forked_in_handler = -1;

static void fork_in_handler(int number)
{
    if (forked_in_handler < 0 && number == SIGUSR1)
        forked_in_handler = fork();
}

TEST(a_wait_goes_on_in_both_processes_after_a_handler_forks)
{
    struct link link = plain_link();
    handle(SIGUSR1, fork_in_handler, SA_RESTART);
    signal_every_us(SIGUSR1, 50000);
    CHECK_LIMITED(link.near);
    if (forked_in_handler == 0)
        _exit(0);
    check_ends_well(forked_in_handler);
}

static void check_file_is_free(int fd)
{
    int64_t start_ms = now_ms();
    CHECK_EQ(write(fd, payload, sizeof payload), sizeof payload);
    CHECK_PROMPT(start_ms);
}

static void do_nothing(int number)
{
    (void)number;
}

// NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
TEST(what_a_vfork_child_does_to_its_descriptors_and_handlers_leaves_the_parent_alone)
{
    struct link link = plain_link();
    int file = open("/dev/null", O_WRONLY);
    int set = epoll_create1(0);
    struct epoll_event event = {EPOLLOUT, {.u64 = 7}};
    CHECK_EQ(epoll_ctl(set, EPOLL_CTL_ADD, link.near, &event), 0);
    handle(SIGUSR1, do_nothing, SA_RESTART);
    check_file_is_free(file);
    wait_once(link.near);

    pid_t child = vfork();
    if (child == 0) {
        int spare = dup(file);
        dup2(link.near, file);
        dup2(spare, link.near);
        bool whole = write(link.near, payload, sizeof payload) == sizeof payload;
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
        close(set);
        syscall(SYS_close_range, 3, ~0U, 0);
        _exit(!whole);
    }
    check_ends_well(child);
    check_file_is_free(file);
    CHECK(epoll_wait(set, &event, 1, 5000) == 1 && event.data.u64 == 7);
    signal_every_us(SIGUSR1, 20000);
    CHECK_LIMITED(link.near);
}

TEST(a_vfork_child_is_limited_on_its_parents_socket)
{
    int fd = plain_link().near;
    int64_t start_ms = now_ms();
    pid_t child = vfork();
    if (child == 0)
        _exit(write(fd, payload, AMOUNT) != AMOUNT);
    check_ends_well(child);
    CHECK_PACED(start_ms, AMOUNT);
    CHECK_LIMITED(fd);
}
// NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)

TEST(a_spawned_program_is_limited_on_the_socket_that_it_is_given)
{
    struct link link = plain_link();
    start_thread_on(send_for_ever, udp_link().near);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, link.near, STDOUT_FILENO);
    char *command[] = {"head", "-c", "25000", "/dev/zero", NULL};
    pid_t child = 0;
    int64_t start_ms = now_ms();
    CHECK_EQ(posix_spawnp(&child, "head", &actions, NULL, command, environ), 0);
    check_ends_well(child);
    CHECK_PACED(start_ms, 25000);
    AWAIT(unread_bytes(link.far) == 25000);
}

TEST(a_daemon_is_limited)
{
    struct link link = plain_link();
    int verdict[2];
    CHECK_EQ(pipe(verdict), 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(link.near, STDOUT_FILENO);
        wait_once(STDOUT_FILENO);
        CHECK_EQ(daemon(0, 0), 0);
        check_file_is_free(STDOUT_FILENO);
        CHECK_LIMITED(link.near);
        _exit(write(verdict[1], "y", 1) != 1);
    }
    close(verdict[1]);
    check_ends_well(child);
    CHECK_EQ(read(verdict[0], payload, 1), 1);
}

static void *send_load(void *fd)
{
    CHECK_LIMITED((int)(intptr_t)fd);
    return NULL;
}

TEST(the_process_ends_with_its_last_thread_after_pthread_exit_from_main)
{
    struct link link = plain_link();
    pid_t child = fork();
    if (child == 0) {
        start_thread_on(send_load, link.near);
        pthread_exit(NULL);
    }
    check_ends_well(child);
    AWAIT(unread_bytes(link.far) == AMOUNT);
}

TEST(requests_that_nobody_waits_for_do_not_keep_the_process_alive)
{
    int64_t start_ms = now_ms();
    pid_t child = fork();
    if (child == 0) {
        for (int i = 0; i < 20; i++)
            CHECK_EQ(send(udp_link().near, payload, LONG_WAIT_BYTES, MSG_DONTWAIT), -1);
        pthread_exit(NULL);
    }
    check_ends_well(child);
    CHECK_TOOK(start_ms, 0, 2000);
}

TEST(exit_does_not_wait_for_threads_that_wait)
{
    struct link link = plain_link();
    pid_t child = fork();
    if (child == 0) {
        // Alone, neither would need the refiller.
        start_thread_on(send_for_ever, link.near);
        start_thread_on(send_for_ever, link.near);
        AWAIT(count_threads() == 4);
        exit(0);
    }
    check_ends_well(child);
}

TEST(a_process_that_never_waits_has_no_extra_thread_or_descriptor)
{
    int descriptors = count_entries("/proc/self/fd");
    struct link link = plain_link();
    for (int i = 0; i < 10; i++) {
        CHECK_EQ(poll(&(struct pollfd){link.near, POLLOUT, 0}, 1, -1), 1);
        CHECK_EQ(send(link.near, payload, 100, 0), 100);
        CHECK_EQ(recv(link.far, payload, sizeof payload, 0), 100);
        CHECK_EQ(count_threads(), 1);
    }
    CHECK_LIMITED(link.near);
    CHECK_EQ(count_entries("/proc/self/fd"), descriptors + 2);
}

TEST(an_idle_process_has_no_thread_and_makes_no_wake_ups)
{
    struct link link = plain_link();
    int set = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK_EQ(epoll_ctl(set, EPOLL_CTL_ADD, link.near, &event), 0);
    wait_once(link.near);
    AWAIT(count_threads() == 1);
    struct rusage before;
    struct rusage after;
    getrusage(RUSAGE_THREAD, &before);
    CHECK_EQ(epoll_wait(set, &event, 1, 400), 0);
    CHECK_EQ(poll(&(struct pollfd){link.near, POLLIN, 0}, 1, 400), 0);
    getrusage(RUSAGE_THREAD, &after);
    CHECK_LE(after.ru_nvcsw - before.ru_nvcsw, 4);
    CHECK_EQ(count_threads(), 1);
}
