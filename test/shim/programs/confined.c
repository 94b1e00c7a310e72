// Programs that change who they are, or shut themselves in, after the limiter has made them wait.
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "test/shim/scenario/scenario.h"

#define END_OF_CALLS (-1)

// Asked in a child, which has no thread.
static void need_namespace(int flags)
{
    pid_t child = start_child();
    if (child == 0)
        _exit(kernel(SYS_unshare, flags) != 0);
    int status = status_of(child);
    CHECK(WIFEXITED(status));
    if (status != 0)
        check_skip("namespaces are not allowed here");
}

static void need_root(void)
{
    if (geteuid() != 0)
        check_skip("needs root");
}

TEST(a_user_namespace_can_be_made_right_after_a_wait)
{
    need_namespace(CLONE_NEWUSER);
    int fd = plain_link().near;
    wait_once(fd);
    CHECK_EQ(unshare(CLONE_NEWUSER | CLONE_NEWPID), 0);
    CHECK_LIMITED(fd);
}

TEST(a_mount_namespace_can_be_joined_right_after_a_wait_every_time)
{
    need_root();
    need_namespace(CLONE_NEWNS);
    int fd = plain_link().near;
    int mounts = open("/proc/self/ns/mnt", O_RDONLY);
    for (int i = 0; i < 6; i++) {
        wait_once(fd);
        CHECK_EQ(i % 2 ? setns(mounts, CLONE_NEWNS) : syscall(SYS_setns, mounts, CLONE_NEWNS), 0);
    }
}

// The steps of `setpriv --reuid --regid`. A thread without the capabilities would fail the second
// change, and libc would abort.
TEST(user_and_group_can_be_changed_with_capabilities_kept)
{
    need_root();
    int fd = plain_link().near;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct capabilities[2];
    CHECK_EQ(syscall(SYS_capget, &header, capabilities), 0);
    wait_once(fd);
    CHECK_EQ(prctl(PR_SET_KEEPCAPS, 1), 0);
    CHECK_EQ(setresuid(NOBODY, NOBODY, NOBODY), 0);
    wait_once(fd);
    CHECK_EQ(syscall(SYS_capset, &header, capabilities), 0);
    CHECK_EQ(setresgid(NOBODY, NOBODY, NOBODY), 0);
    CHECK_EQ(setgroups(0, NULL), 0);
    CHECK_LIMITED(fd);
}

// libc signals every thread to follow, and waits for each.
TEST(a_change_of_user_that_passes_no_hook_does_not_hang)
{
    int fd = plain_link().near;
    for (int i = 0; i < 2; i++) {
        wait_once(fd);
        CHECK_EQ(UNHOOKED(setuid)(getuid()), 0);
        AWAIT(count_threads() == 1);
    }
}

static void check_event_loop_is_limited(int fd, int set)
{
    int64_t start_ms = now_ms();
    for (ssize_t left = AMOUNT; left > 0;) {
        struct epoll_event event;
        CHECK_EQ(set < 0 ? ppoll(&(struct pollfd){fd, POLLOUT, 0}, 1, NULL, NULL)
                         : epoll_pwait(set, &event, 1, -1, NULL),
                 1);
        ssize_t sent = write(fd, payload, left);
        CHECK_GT(sent, 0);
        left -= sent;
    }
    CHECK_PACED(start_ms, AMOUNT);
}

static int nonblocking_socket(void)
{
    int fd = plain_link().near;
    CHECK_EQ(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
    return fd;
}

static int set_watching(int fd)
{
    int set = epoll_create1(0);
    CHECK_EQ(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLOUT}), 0);
    return set;
}

TEST(the_limit_holds_where_no_thread_can_start)
{
    CHECK(geteuid() != 0 || setuid(NOBODY) == 0);
    CHECK_EQ(setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}), 0);
    CHECK_LIMITED(plain_link().near);
    int fd = nonblocking_socket();
    check_event_loop_is_limited(fd, -1);
    check_event_loop_is_limited(fd, set_watching(fd));
    CHECK_EQ(count_threads(), 1);
}

// Any other call kills the process. The clock is allowed because the checks read it.
static void allow_only(const int *calls)
{
    struct sock_filter code[64] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    const int always[] = {SYS_write, SYS_exit_group, SYS_clock_gettime, END_OF_CALLS};
    const int *lists[] = {always, calls};
    unsigned short length = 1;
    for (int i = 0; i < 2; i++) {
        for (const int *call = lists[i]; *call != END_OF_CALLS; call++) {
            code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, *call, 0, 1);
            code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        }
    }
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, code}), 0);
}

#define ALLOW_ONLY(...) allow_only((const int[]){__VA_ARGS__, END_OF_CALLS})

TEST(a_filter_that_leaves_any_way_to_sleep_keeps_the_limit)
{
    static const int sleeps[] = {SYS_futex, SYS_ppoll, SYS_clock_nanosleep, SYS_nanosleep};
    // In turn, since they may share a pool.
    for (int i = 0; i < COUNT(sleeps); i++) {
        pid_t child = fork();
        if (child == 0) {
            int fd = plain_link().near;
            wait_once(fd);
            ALLOW_ONLY(sleeps[i]);
            CHECK_LIMITED(fd);
            exit(0);
        }
        check_ends_well(child);
    }
}

TEST(a_poll_loop_is_limited_under_a_filter_of_its_own_calls)
{
    int fd = nonblocking_socket();
    ALLOW_ONLY(SYS_ppoll);
    check_event_loop_is_limited(fd, -1);
}

TEST(an_epoll_loop_is_limited_under_a_filter_of_its_own_calls)
{
    int fd = nonblocking_socket();
    int set = set_watching(fd);
    ALLOW_ONLY(SYS_epoll_pwait, SYS_epoll_ctl, SYS_futex);
    check_event_loop_is_limited(fd, set);
}

TEST(sockets_made_under_a_filter_are_limited)
{
    ALLOW_ONLY(SYS_futex, SYS_socket, SYS_bind, SYS_getsockname, SYS_listen, SYS_connect,
               SYS_accept, SYS_close, SYS_dup3, SYS_epoll_create1, SYS_epoll_ctl);
    int fd = plain_link().near;
    set_watching(fd);
    CHECK_EQ(dup3(fd, 1000, 0), 1000);
    CHECK_LIMITED(1000);
}

TEST(a_second_filter_can_be_stacked_on_the_first)
{
    int fd = plain_link().near;
    ALLOW_ONLY(SYS_futex, SYS_ppoll, SYS_prctl);
    ALLOW_ONLY(SYS_ppoll);
    CHECK_LIMITED(fd);
}

static void check_warned_and_sent(void (*confine)(void))
{
    struct link link = plain_link();
    int errors[2];
    CHECK_EQ(pipe(errors), 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(errors[1], STDERR_FILENO);
        wait_once(plain_link().near);
        confine();
        syscall(SYS_exit, write(link.near, payload, AMOUNT) != AMOUNT);
    }
    close(errors[1]);
    check_ends_well(child);
    AWAIT(unread_bytes(link.far) == AMOUNT);
    char warning[512] = "";
    CHECK_GT(read(errors[0], warning, sizeof warning - 1), 0);
    CHECK_CONTAINS(warning, "seccomp");
}

static void forbid_sleep(void)
{
    ALLOW_ONLY(SYS_exit);
}

static void enter_strict_mode(void)
{
    CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT), 0);
}

TEST(a_filter_that_leaves_no_way_to_sleep_gets_a_warning_and_no_death)
{
    check_warned_and_sent(forbid_sleep);
}

TEST(strict_mode_gets_a_warning_and_no_death)
{
    // The kernel refuses it under a filter, such as a container's.
    if (kernel(SYS_prctl, PR_GET_SECCOMP) != 0)
        check_skip("a filter is already installed");
    check_warned_and_sent(enter_strict_mode);
}
