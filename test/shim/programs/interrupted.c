// A signal ends or restarts a call that waits for the limit as signal(7) says of one that waits
// for the network.
#include <sys/epoll.h>
#include <sys/select.h>

#include "test/shim/scenario/scenario.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define PERIOD_US 20000

static volatile sig_atomic_t caught[NSIG];

static void note(int number)
{
    caught[number]++;
}

static void check_wait_is_interrupted(void)
{
    struct link link = udp_link();
    timer_t timer = signal_every_us(SIGUSR1, PERIOD_US);
    CHECK_EQ(send(link.near, payload, LONG_WAIT_BYTES, 0), -1);
    CHECK_EQ(errno, EINTR);
    timer_delete(timer);
    CHECK_EQ(unread_bytes(link.far), 0);
    close(link.near);
}

static void check_wait_goes_on(int type)
{
    struct link link = type == SOCK_DGRAM ? udp_link() : plain_link();
    timer_t timer = signal_every_us(SIGUSR1, PERIOD_US);
    CHECK_LIMITED(link.near);
    timer_delete(timer);
    AWAIT(unread_bytes(link.far) == AMOUNT);
}

TEST(a_handler_without_SA_RESTART_ends_a_waiting_send_with_EINTR)
{
    handle(SIGUSR1, note, 0);
    check_wait_is_interrupted();
}

TEST(a_handler_with_SA_RESTART_lets_a_waiting_send_finish)
{
    handle(SIGUSR1, note, SA_RESTART);
    check_wait_goes_on(SOCK_DGRAM);
    check_wait_goes_on(SOCK_STREAM);
    CHECK_GT(caught[SIGUSR1], 1);
}

TEST(a_waiting_receive_is_interrupted_or_restarted_and_loses_nothing)
{
    struct link link = udp_link();
    for (int i = 0; i < 2; i++)
        CHECK_EQ(UNHOOKED(send)(link.near, payload, AMOUNT + i, 0), AMOUNT + i);
    CHECK_EQ(recv(link.far, payload, sizeof payload, 0), AMOUNT);
    handle(SIGUSR1, note, 0);
    signal_every_us(SIGUSR1, PERIOD_US);
    CHECK_EQ(recv(link.far, payload, sizeof payload, 0), -1);
    CHECK_EQ(errno, EINTR);
    handle(SIGUSR1, note, SA_RESTART);
    CHECK_EQ(recv(link.far, payload, sizeof payload, 0), AMOUNT + 1);
}

TEST(signal_restarts_until_siginterrupt_says_otherwise)
{
    signal(SIGUSR1, note);
    check_wait_goes_on(SOCK_DGRAM);
    siginterrupt(SIGUSR1, 1);
    check_wait_is_interrupted();
    signal(SIGUSR1, note);
    check_wait_is_interrupted();
    siginterrupt(SIGUSR1, 0);
    check_wait_goes_on(SOCK_DGRAM);
}

TEST(only_the_flags_of_the_signal_that_came_count)
{
    handle(SIGUSR1, note, SA_RESTART);
    handle(SIGUSR2, note, 0);
    check_wait_goes_on(SOCK_DGRAM);
    handle(SIGUSR1, note, 0);
    handle(SIGUSR2, note, SA_RESTART);
    signal_every_us(SIGUSR2, PERIOD_US / 3);
    check_wait_is_interrupted();
}

TEST(an_ignored_or_blocked_signal_interrupts_nothing)
{
    handle(SIGUSR1, SIG_IGN, 0);
    check_wait_goes_on(SOCK_DGRAM);
    handle(SIGUSR1, note, 0);
    sighold(SIGUSR1);
    check_wait_goes_on(SOCK_DGRAM);
    CHECK_EQ(caught[SIGUSR1], 0);
}

TEST(a_handler_installed_past_the_hooks_interrupts_too)
{
    CHECK_EQ(UNHOOKED(sigaction)(SIGUSR1, &(struct sigaction){.sa_handler = note}, NULL), 0);
    check_wait_is_interrupted();
}

TEST(an_interrupted_send_reports_exactly_the_bytes_that_went)
{
    static const int flags[] = {0, SA_RESTART};
    for (int i = 0; i < 2; i++) {
        struct link link = plain_link();
        // The kernel returns a part, whatever the flags, when the call overflows the buffer.
        setsockopt(link.near, SOL_SOCKET, SO_SNDBUF, &(int){32768}, sizeof(int));
        handle(SIGUSR1, note, flags[i]);
        timer_t timer = signal_every_us(SIGUSR1, 5L * PERIOD_US);
        ssize_t sent = TEMP_FAILURE_RETRY(send(link.near, payload, sizeof payload, 0));
        timer_delete(timer);
        CHECK_GT(sent, 0);
        CHECK_LT(sent, sizeof payload);
        close(link.near);
        CHECK_EQ(UNHOOKED(recv)(link.far, payload, sizeof payload, MSG_WAITALL), sent);
    }
}

TEST(a_send_with_a_timeout_is_never_restarted)
{
    struct link link = udp_link();
    struct timeval timeout = {.tv_sec = 30};
    CHECK_EQ(setsockopt(link.near, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout), 0);
    handle(SIGUSR1, note, SA_RESTART);
    signal_every_us(SIGUSR1, PERIOD_US);
    CHECK_EQ(send(link.near, payload, LONG_WAIT_BYTES, 0), -1);
    CHECK_EQ(errno, EINTR);
}

TEST(stopping_and_continuing_interrupts_nothing)
{
    struct link link = plain_link();
    handle(SIGUSR1, note, 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK_LIMITED(link.near);
        _exit(0);
    }
    AWAIT(unread_bytes(link.far) > burst + 1000);
    kill(child, SIGSTOP);
    sleep_ms(20);
    kill(child, SIGCONT);
    check_ends_well(child);
}

enum wait_call {
    PPOLL,
    PSELECT,
    EPOLL_PWAIT,
    WAIT_CALLS
};

// Waits until a socket that the kernel calls writable has the tokens for a datagram.
static int await_tokens(enum wait_call call, int bytes, const sigset_t *mask)
{
    int fd = udp_link().near;
    int set = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLOUT};
    fd_set writable;
    FD_ZERO(&writable);
    FD_SET(fd, &writable);
    check_case("wait call %d", call);
    CHECK_EQ(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), 0);
    CHECK_EQ(send(fd, payload, bytes, MSG_DONTWAIT), -1);
    int ready = call == PPOLL     ? ppoll(&(struct pollfd){fd, POLLOUT, 0}, 1, NULL, mask)
                : call == PSELECT ? pselect(fd + 1, NULL, &writable, NULL, NULL, mask)
                                  : epoll_pwait(set, &event, 1, -1, mask);
    ready = ready < 0 ? -errno : ready;
    close(fd);
    return ready;
}

TEST(a_wait_for_readiness_is_never_restarted)
{
    handle(SIGUSR1, note, SA_RESTART);
    signal_every_us(SIGUSR1, PERIOD_US);
    for (int call = 0; call < WAIT_CALLS; call++)
        CHECK_EQ(await_tokens(call, LONG_WAIT_BYTES, NULL), -EINTR);
}

TEST(a_wait_takes_the_signal_that_its_mask_lets_in_and_restores_the_mask)
{
    sigset_t mask;
    handle(SIGUSR1, note, 0);
    sighold(SIGUSR1);
    for (int call = 0; call < WAIT_CALLS; call++) {
        raise(SIGUSR1);
        CHECK_EQ(caught[SIGUSR1], call);
        sigemptyset(&mask);
        CHECK_EQ(await_tokens(call, LONG_WAIT_BYTES, &mask), -EINTR);
        CHECK_EQ(caught[SIGUSR1], call + 1);
    }
}

TEST(a_signal_that_the_mask_of_a_wait_blocks_does_not_end_it)
{
    sigset_t mask;
    sigfillset(&mask);
    handle(SIGUSR1, note, 0);
    signal_every_us(SIGUSR1, PERIOD_US);
    for (int call = 0; call < WAIT_CALLS; call++)
        CHECK_EQ(await_tokens(call, AMOUNT, &mask), 1);
    CHECK_GE(caught[SIGUSR1], WAIT_CALLS);
}

static void note_value(int number, siginfo_t *info, void *context)
{
    caught[number] = context ? info->si_value.sival_int : -1;
}

TEST(the_program_reads_back_its_own_handlers_and_flags)
{
    struct sigaction action = {.sa_sigaction = note_value, .sa_flags = SA_SIGINFO | SA_RESETHAND};
    struct sigaction old;
    sigaddset(&action.sa_mask, SIGHUP);
    CHECK(signal(SIGUSR1, note) == SIG_DFL);
    CHECK_EQ(sigaction(SIGUSR1, &action, &old), 0);
    CHECK(old.sa_handler == note && !(old.sa_flags & SA_SIGINFO));
    CHECK_EQ(sigaction(SIGUSR1, NULL, &old), 0);
    CHECK(old.sa_sigaction == note_value && sigismember(&old.sa_mask, SIGHUP));
    CHECK_EQ(old.sa_flags & (SA_SIGINFO | SA_RESETHAND | SA_RESTART), action.sa_flags & ~0U);

    sigqueue(getpid(), SIGUSR1, (union sigval){.sival_int = 42});
    CHECK_EQ(caught[SIGUSR1], 42);
    CHECK(sysv_signal(SIGUSR1, note) == SIG_DFL);
    CHECK(sigset(SIGUSR1, SIG_IGN) == note);
    CHECK(signal(SIGKILL, note) == SIG_ERR && errno == EINVAL);
}

TEST(the_refiller_takes_no_signal_that_is_meant_for_sigwait)
{
    wait_once(plain_link().near);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGTERM);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    kill(getpid(), SIGTERM);
    sleep_ms(50);
    int number = 0;
    CHECK_EQ(sigwait(&wanted, &number), 0);
    CHECK_EQ(number, SIGTERM);
}
