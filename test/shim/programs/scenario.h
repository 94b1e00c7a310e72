// Shared by the programs that compare the shim with the kernel. Each is a file of TEST blocks (see
// unit/check.h) that must pass both without the shim and with BWTHROTTLE_RATE and BWTHROTTLE_BURST
// given in bytes. Only CHECK_PACED and what stands under is_limited() tell the two apart.
#ifndef TEST_PROGRAMS_SCENARIO_H
#define TEST_PROGRAMS_SCENARIO_H

#include "test/support/check.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))

// Fits a socket's buffers, so the far end can send it all beforehand or read it all afterwards.
#define AMOUNT 28000
// How long something that should come at once may take on a busy machine before it is a stall.
#define STALL_MS 5000
#define CASE_TIMEOUT_S 15
#define NOBODY 65534

#define CHECK_FAILS(call, error)                                                                   \
    do {                                                                                           \
        errno = 0;                                                                                 \
        long result = (long)(call);                                                                \
        int cause = errno;                                                                         \
        check_order(__FILE__, __LINE__, #call " fails", result, -1, CHECK_EQUAL);                  \
        check_order(__FILE__, __LINE__, #call " gives " #error, cause, error, CHECK_EQUAL);        \
    } while (0)

#define CHECK_PACED(start_ms, bytes) CHECK_GE(now_ms() - (start_ms), least_ms(bytes))

// libc's own syscall(), which the shim never sees: the far end of a link is driven through it.
static long (*kernel)(long number, ...);
static char payload[256 * 1024];
static char received[sizeof payload];
static long rate;
static long burst;
static bool threads_forbidden;

__attribute__((constructor)) static void prepare_scenarios(void)
{
    const char *rate_text = getenv("BWTHROTTLE_RATE");
    const char *burst_text = getenv("BWTHROTTLE_BURST");
    struct prng prng = {1};

    *(void **)&kernel = dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "syscall");
    rate = rate_text ? strtol(rate_text, NULL, 10) : 0;
    burst = burst_text ? strtol(burst_text, NULL, 10) : 0;
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (char)('a' + prng_below(&prng, 26));
}

static inline bool is_limited(void)
{
    return rate > 0;
}

static inline long clock_ms(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (long)(time.tv_sec % 1000000 * 1000 + time.tv_nsec / 1000000);
}

static inline long now_ms(void)
{
    return clock_ms(CLOCK_MONOTONIC);
}

static inline long cpu_ms(void)
{
    return clock_ms(CLOCK_PROCESS_CPUTIME_ID);
}

static inline void pause_ms(long duration_ms)
{
    nanosleep(&(struct timespec){duration_ms / 1000, duration_ms % 1000 * 1000000}, NULL);
}

// The promise allows the burst, a slice and a call in flight on top of the rate.
static inline long least_ms(long bytes)
{
    return is_limited() ? (bytes - burst - rate / 50 - 2048) * 1000 / rate : 0;
}

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t length;
};

static inline struct address address_of(int fd)
{
    struct address address = {.length = sizeof address.v6};
    CHECK_EQ(getsockname(fd, &address.any, &address.length), 0);
    return address;
}

static inline int bound_socket(int family, int type)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = socket(family, type, 0);

    if (family == AF_INET)
        CHECK_EQ(bind(fd, (struct sockaddr *)&v4, sizeof v4), 0);
    else if (bind(fd, (struct sockaddr *)&v6, sizeof v6) != 0)
        check_skip("loopback has no IPv6 address");
    return fd;
}

static inline int listening_socket(int family)
{
    int fd = bound_socket(family, SOCK_STREAM);
    CHECK_EQ(listen(fd, 16), 0);
    return fd;
}

static inline void connect_to(int fd, int other)
{
    struct address address = address_of(other);
    CHECK_EQ(connect(fd, &address.any, address.length), 0);
}

static inline void set_option(int fd, int level, int name, int value)
{
    CHECK_EQ(setsockopt(fd, level, name, &value, sizeof value), 0);
}

static inline void set_timeout(int fd, int name, long timeout_ms)
{
    struct timeval time = {timeout_ms / 1000, timeout_ms % 1000 * 1000};
    CHECK_EQ(setsockopt(fd, SOL_SOCKET, name, &time, sizeof time), 0);
}

static inline void set_nonblocking(int fd)
{
    CHECK_EQ(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
}

// Two connected sockets on loopback. The near one is under test.
struct link {
    int near;
    int far;
};

static inline struct link open_link(int family, int type)
{
    struct link link = {.near = bound_socket(family, type)};

    if (type == SOCK_DGRAM) {
        link.far = bound_socket(family, type);
        connect_to(link.near, link.far);
        connect_to(link.far, link.near);
        return link;
    }
    int listener = listening_socket(family);
    connect_to(link.near, listener);
    link.far = (int)kernel(SYS_accept4, listener, NULL, NULL, 0);
    set_option(link.near, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(link.far, IPPROTO_TCP, TCP_NODELAY, 1);
    close(listener);
    return link;
}

static inline struct link tcp_link(void)
{
    return open_link(AF_INET, SOCK_STREAM);
}

static inline struct link udp_link(void)
{
    return open_link(AF_INET, SOCK_DGRAM);
}

// Waits until the kernel itself reports one of the events.
static inline void await_kernel(int fd, short events)
{
    struct pollfd entry = {fd, events, 0};
    long timeout[2] = {STALL_MS / 1000, 0};
    CHECK_EQ(kernel(SYS_ppoll, &entry, 1, timeout, NULL, 0), 1);
}

// Sends a stretch of the payload, unlimited.
static inline void feed(int fd, long offset, long size)
{
    CHECK_EQ(kernel(SYS_write, fd, payload + offset, size), size);
}

// Receives into `received`, unlimited.
static inline void collect(int fd, long size)
{
    for (long done = 0, got = 0; done < size; done += got) {
        await_kernel(fd, POLLIN);
        got = kernel(SYS_read, fd, received + done, size - done);
        CHECK_GT(got, 0);
    }
}

static inline bool received_payload(long size)
{
    return memcmp(received, payload, size) == 0;
}

static inline void expect_payload(int fd, long size)
{
    collect(fd, size);
    CHECK(received_payload(size));
}

static inline void expect_silence(int fd)
{
    CHECK_FAILS(kernel(SYS_recvfrom, fd, received, 1, MSG_DONTWAIT, NULL, NULL), EAGAIN);
}

static inline void reset_link(struct link link)
{
    struct linger abortive = {1, 0};
    CHECK_EQ(setsockopt(link.far, SOL_SOCKET, SO_LINGER, &abortive, sizeof abortive), 0);
    close(link.far);
    await_kernel(link.near, POLLERR);
}

static inline void expect_limited_upload(int fd, int far)
{
    long start_ms = now_ms();
    CHECK_EQ(write(fd, payload, AMOUNT), AMOUNT);
    CHECK_PACED(start_ms, AMOUNT);
    expect_payload(far, AMOUNT);
}

static inline void set_process_limit(bool lifted)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NPROC, &limit);
    limit.rlim_cur = lifted ? limit.rlim_max : 0;
    CHECK_EQ(setrlimit(RLIMIT_NPROC, &limit), 0);
}

// From here on the shim cannot start its refiller. Root is exempt from the limit, so it steps down.
static inline void forbid_threads(void)
{
    if (geteuid() == 0 && setuid(NOBODY) != 0)
        check_skip("root cannot step down here");
    prctl(PR_SET_DUMPABLE, 1);
    set_process_limit(false);
    threads_forbidden = true;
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
    set_process_limit(!threads_forbidden);
    return thread;
}

static inline pid_t start_child(void)
{
    set_process_limit(true);
    pid_t child = fork();
    CHECK_GE(child, 0);
    set_process_limit(!threads_forbidden);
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

// Runs the cases side by side, each in a process, and so with a limit, of its own.
static inline void each_case(int count, void (*run)(int index))
{
    pid_t children[64];
    int failures = 0;

    CHECK_LE(count, COUNT(children));
    for (int i = 0; i < count; i++) {
        children[i] = start_child();
        if (children[i] == 0) {
            check_case("number %d", i);
            run(i);
            exit(EXIT_SUCCESS);
        }
    }
    for (int i = 0; i < count; i++) {
        int status = status_of(children[i]);
        if (WIFSIGNALED(status))
            printf("# case %d ended by a signal: %s\n", i, strsignal(WTERMSIG(status)));
        failures += status != 0 && WEXITSTATUS(status) != CHECK_SKIPPED;
    }
    CHECK_EQ(failures, 0);
}

// An unlimited child that sends a stretch of the payload after a while.
static inline void feed_later(int fd, long delay_ms, long offset, long size)
{
    if (start_child() != 0)
        return;
    pause_ms(delay_ms);
    feed(fd, offset, size);
    _exit(EXIT_SUCCESS);
}

static inline int payload_file(void)
{
    int fd = (int)kernel(SYS_memfd_create, "payload", 0);
    feed(fd, 0, sizeof payload);
    CHECK_EQ(lseek(fd, 0, SEEK_SET), 0);
    return fd;
}

#endif
