// Calls from signal handlers, and calls that are left in the middle.
#include <setjmp.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "test/shim/scenario/scenario.h"

#define ABANDONED 24
#define STORM_SIGNALS 1000

static struct link shared;
static volatile sig_atomic_t handler_bytes;
static sigjmp_buf escape;

static void send_from_handler(int number)
{
    int saved_errno = errno;
    int copy = dup(shared.near);
    ssize_t sent = number == SIGUSR1 ? write(copy, "h", 1) : send(shared.near, "h", 1, 0);
    handler_bytes += sent == 1;
    close(copy);
    errno = saved_errno;
}

TEST(a_handler_may_send_on_the_socket_that_its_thread_waits_for)
{
    shared = plain_link();
    handle(SIGUSR1, send_from_handler, SA_RESTART);
    int64_t start_ms = now_ms();
    timer_t timer = signal_every_us(SIGUSR1, 15000);
    for (int sent = 0; sent < AMOUNT; sent += 100) {
        // These keep the thread in the shim's own tables.
        for (int i = 0; i < 10; i++)
            close(dup(shared.far));
        CHECK_EQ(write(shared.near, payload, 100), 100);
    }
    timer_delete(timer);
    CHECK_PACED(start_ms, AMOUNT);
    close(shared.near);
    ssize_t got = UNHOOKED(recv)(shared.far, payload, sizeof payload, MSG_WAITALL);
    CHECK_GT(handler_bytes, 0);
    CHECK_EQ(got, AMOUNT + handler_bytes);
}

static void copy_descriptor(int number)
{
    int saved_errno = errno;
    if (number == SIGUSR1 && handler_bytes < STORM_SIGNALS)
        handler_bytes += close(dup(shared.near)) == 0;
    errno = saved_errno;
}

TEST(a_storm_of_handlers_inside_the_shim_deadlocks_nothing)
{
    shared = plain_link();
    int set = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLOUT};
    handle(SIGUSR1, copy_descriptor, SA_RESTART);
    timer_t timer = signal_every_us(SIGUSR1, 100);
    while (handler_bytes < STORM_SIGNALS) {
        CHECK_EQ(epoll_ctl(set, EPOLL_CTL_ADD, shared.near, &event), 0);
        CHECK(send(shared.near, payload, 2000, MSG_DONTWAIT) > 0 || errno == EAGAIN);
        CHECK_EQ(epoll_ctl(set, EPOLL_CTL_DEL, shared.near, NULL), 0);
    }
    timer_delete(timer);
    CHECK_LIMITED(shared.near);
}

static void send_load(int number)
{
    handler_bytes = number ? (int)write(shared.near, payload, AMOUNT) : 0;
}

static void check_handler_is_limited(int number)
{
    int64_t start_ms = now_ms();
    raise(number);
    CHECK_EQ(handler_bytes, AMOUNT);
    CHECK_PACED(start_ms, AMOUNT);
}

// Starting a thread allocates, and the handler may have interrupted malloc, or malloc's own abort.
TEST(a_handler_waits_without_starting_a_thread)
{
    static const int numbers[] = {SIGUSR1, SIGABRT, SIGSEGV};
    shared = plain_link();
    for (int i = 0; i < 3; i++) {
        check_case("%s", strsignal(numbers[i]));
        handle(numbers[i], send_load, 0);
        check_handler_is_limited(numbers[i]);
        CHECK_EQ(count_threads(), 1);
    }
}

static size_t stack_used_by_handler(void (*handler)(int))
{
    static char stack[1 << 18];
    memset(stack, 'x', sizeof stack);
    CHECK_EQ(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL), 0);
    handle(SIGUSR1, handler, SA_ONSTACK);
    raise(SIGUSR1);
    return sizeof stack - strspn(stack, "x");
}

static void do_nothing(int number)
{
    handler_bytes = number;
}

TEST(a_handler_that_waits_needs_little_stack)
{
    shared = plain_link();
    CHECK_EQ(write(shared.near, payload, 1), 1);
    size_t frame = stack_used_by_handler(do_nothing);
    int64_t start_ms = now_ms();
    CHECK_LE(stack_used_by_handler(send_load) - frame, 3072);
    CHECK_PACED(start_ms, AMOUNT);
}

static void jump_out(int number)
{
    siglongjmp(escape, number);
}

static void abandon_by_jump(void (*call)(int fd), int fd)
{
    static timer_t timer;
    handle(SIGUSR1, SIG_IGN, 0);
    timer = signal_every_us(SIGUSR1, 10000);
    if (sigsetjmp(escape, 1) == 0) {
        handle(SIGUSR1, jump_out, 0);
        call(fd);
        CHECK(!"the call waited");
    }
    handle(SIGUSR1, SIG_IGN, 0);
    timer_delete(timer);
}

// What the abandoned calls had gathered comes back, so the first load may be quick.
static void check_rate_is_whole(void)
{
    int fd = plain_link().near;
    int64_t start_ms = now_ms();
    CHECK_EQ(write(fd, payload, AMOUNT), AMOUNT);
    CHECK_PACED_BETWEEN(start_ms, 0, AMOUNT);
    CHECK_LIMITED(fd);
}

static void send_long(int fd)
{
    send(fd, payload, LONG_WAIT_BYTES, 0);
}

TEST(waits_left_by_siglongjmp_take_none_of_the_rate)
{
    for (int i = 0; i < ABANDONED; i++)
        abandon_by_jump(send_long, (i % 4 ? udp_link() : plain_link()).near);
    check_rate_is_whole();
}

TEST(a_socket_works_on_after_siglongjmp)
{
    int fd = plain_link().near;
    for (int i = 0; i < 5; i++)
        abandon_by_jump(send_long, fd);
    CHECK_LIMITED(fd);
}

static void send_long_by_number(int fd)
{
    syscall(SYS_write, fd, payload, LONG_WAIT_BYTES);
}

TEST(syscall_stays_limited_after_siglongjmp_out_of_it)
{
    int fd = plain_link().near;
    abandon_by_jump(send_long_by_number, fd);
    int64_t start_ms = now_ms();
    CHECK_EQ(syscall(SYS_write, fd, payload, AMOUNT), AMOUNT);
    CHECK_PACED(start_ms, AMOUNT);
}

static atomic_int cleaned_up;

static void clean_up(void *unused)
{
    cleaned_up += !unused;
}

static void *wait_to_be_cancelled(void *kind)
{
    int fd = udp_link().near;
    pthread_cleanup_push(clean_up, NULL);
    // NOLINTNEXTLINE(cert-pos47-c): programs do it, and the shim must bear it
    pthread_setcanceltype(kind ? PTHREAD_CANCEL_ASYNCHRONOUS : PTHREAD_CANCEL_DEFERRED, NULL);
    send_for_ever((void *)(intptr_t)fd);
    pthread_cleanup_pop(0);
    return NULL;
}

TEST(cancelled_waits_end_promptly_and_take_none_of_the_rate)
{
    pthread_t threads[ABANDONED];
    for (int i = 0; i < ABANDONED; i++)
        threads[i] = start_thread_on(wait_to_be_cancelled, i % 2);
    sleep_ms(100);
    int64_t start_ms = now_ms();
    for (int i = 0; i < ABANDONED; i++)
        pthread_cancel(threads[i]);
    for (int i = 0; i < ABANDONED; i++) {
        void *result = NULL;
        CHECK_EQ(pthread_join(threads[i], &result), 0);
        CHECK(result == PTHREAD_CANCELED);
    }
    CHECK_TOOK(start_ms, 0, 2 * PROMPT_MS);
    CHECK_EQ(cleaned_up, ABANDONED);
    check_rate_is_whole();
}

static void *work_with_cancellation_pending(void *fd)
{
    pthread_cancel(pthread_self());
    // None of these is a cancellation point.
    int set = epoll_create1(0);
    int copy = dup2((int)(intptr_t)fd, socket(AF_INET, SOCK_STREAM, 0));
    cleaned_up += epoll_ctl(set, EPOLL_CTL_ADD, copy, &(struct epoll_event){EPOLLOUT, {0}}) == 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    CHECK_LIMITED(copy);
    cleaned_up++;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    return send_for_ever(fd);
}

TEST(a_thread_is_cancelled_only_where_it_would_be_without_the_shim)
{
    int fd = plain_link().near;
    void *result = NULL;
    CHECK_EQ(pthread_join(start_thread_on(work_with_cancellation_pending, fd), &result), 0);
    CHECK(result == PTHREAD_CANCELED);
    CHECK_EQ(cleaned_up, 2);
}
