// The limited end of a run. It uses only the plainest calls, so that trickle sees them too.
//
//   load HOST PORT ECHO_PORT up|down blocking|poll|epoll FLOWS SIZE WORK_US [FILTER...]
//
// Blocking flows have a thread each. A SIZE of 0 gives the flows different sizes. Unless ECHO_PORT
// is 0, another thread times small requests. A FILTER, such as pv, stands between call and socket.
// WORK_US is spent after each call that moved something.
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "scripts/bench/trace.h"

#define REQUEST_BYTES 64
#define REQUESTS_MAX 100000
#define STACK_BYTES ((size_t)256 * 1024)

struct usage {
    int64_t cpu_ns, wakeups, calls;
};

static const size_t mixed_sizes[] = {512, 4096, 65536, 1048576};
static char buffer[4 * 1024 * 1024];
static bool is_upload;
static int flow_count;
static size_t call_size;
static int64_t work_ns;
static struct pollfd flows[FLOWS_MAX];
static pid_t filter;
static _Atomic int64_t calls;
static int64_t request_ns[REQUESTS_MAX];
static _Atomic size_t request_count;

static void transfer(int flow)
{
    size_t size = call_size ? call_size : mixed_sizes[flow % COUNT_OF(mixed_sizes)];
    int fd = flows[flow].fd;
    ssize_t count = is_upload ? write(fd, buffer, size) : read(fd, buffer, size);
    ADD_RELAXED(&calls, 1);
    if (count > 0)
        trace_add(flow, count);
    else if ((count == 0 || errno != EAGAIN) && now_ns() < plan.end_ns)
        err(1, "flow %d returned %zd", flow, count);
    if (count > 0 && work_ns > 0)
        sleep_until(now_ns() + work_ns);
}

static void *run_blocking(void *flow)
{
    sleep_until(plan.start_ns);
    for (;;)
        transfer((int)(intptr_t)flow);
    return NULL;
}

static void *run_poll(void *unused)
{
    sleep_until(plan.start_ns);
    while (MUST(poll(flows, flow_count, -1)) >= 0) {
        for (int flow = 0; flow < flow_count; flow++) {
            if (flows[flow].revents)
                transfer(flow);
        }
    }
    return unused;
}

static void *run_epoll(void *unused)
{
    static struct epoll_event events[256];
    int epoll = MUST(epoll_create1(0));
    for (int flow = 0; flow < flow_count; flow++) {
        struct epoll_event event = {is_upload ? EPOLLOUT : EPOLLIN, {.u32 = flow}};
        MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, flows[flow].fd, &event));
    }
    sleep_until(plan.start_ns);
    for (;;) {
        int count = MUST(epoll_wait(epoll, events, COUNT_OF(events), -1));
        for (int i = 0; i < count; i++)
            transfer((int)events[i].data.u32);
    }
    return unused;
}

static void *run_requests(void *socket)
{
    char bytes[REQUEST_BYTES] = {0};
    int fd = (int)(intptr_t)socket;
    MUST(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    sleep_until(plan.warm_ns);
    while (request_count < REQUESTS_MAX) {
        int64_t sent_ns = now_ns();
        for (size_t done = 0; done < sizeof bytes;)
            done += MUST(write(fd, bytes, sizeof bytes - done));
        for (size_t done = 0; done < sizeof bytes;)
            done += MUST(read(fd, bytes, sizeof bytes - done));
        request_ns[request_count] = now_ns() - sent_ns;
        request_count++;
        // Uneven pauses keep the requests out of step with a limiter's rounds.
        sleep_until(now_ns() + (int64_t)(request_count * 3819660 % (10 * NS_PER_MS)));
    }
    return NULL;
}

static void start(void *(*body)(void *), int argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&thread, &attributes, body, (void *)(intptr_t)argument) != 0)
        errx(1, "cannot start a thread");
}

static int dial(const char *host, const char *port)
{
    struct sockaddr_in address = address_of(host, number(port));
    int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    MUST(connect(fd, (struct sockaddr *)&address, sizeof address));
    return fd;
}

// Returns our end of a pipe to a command whose other end is the socket.
static int put_behind(char **command, int socket)
{
    int ends[2];
    posix_spawn_file_actions_t actions;
    MUST(pipe2(ends, O_CLOEXEC));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, is_upload ? ends[0] : socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, is_upload ? socket : ends[1], STDOUT_FILENO);
    if (posix_spawnp(&filter, command[0], &actions, NULL, command, environ) != 0)
        errx(1, "cannot run %s", command[0]);
    return ends[is_upload];
}

// Of every thread but this one, which only watches. The CPU time includes the filter's.
static struct usage usage_at(int64_t time_ns)
{
    struct rusage all;
    struct rusage own;
    clockid_t clock;
    sleep_until(time_ns);
    MUST(getrusage(RUSAGE_SELF, &all));
    MUST(getrusage(RUSAGE_THREAD, &own));
    int64_t cpu_ns = read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (filter && clock_getcpuclockid(filter, &clock) == 0)
        cpu_ns += read_clock_ns(clock);
    return (struct usage){cpu_ns, all.ru_nvcsw - own.ru_nvcsw, calls};
}

static void report(void)
{
    struct usage before = usage_at(plan.warm_ns);
    struct usage after = usage_at(plan.end_ns);
    printf("{\"cpu_ns\": %" PRId64 ", \"wakeups\": %" PRId64 ", \"calls\": %" PRId64
           ", \"requests_ns\": [",
           after.cpu_ns - before.cpu_ns, after.wakeups - before.wakeups,
           after.calls - before.calls);
    for (size_t i = 0, count = request_count; i < count; i++)
        printf("%s%" PRId64, i ? ", " : "", request_ns[i]);
    printf("], ");
    trace_print(flow_count);
}

int main(int argc, char **argv)
{
    if (argc < 9 || number(argv[6]) > FLOWS_MAX || (size_t)number(argv[7]) > sizeof buffer)
        errx(2, "usage: load HOST PORT ECHO_PORT up|down STYLE FLOWS SIZE WORK_US [FILTER...]");
    bool blocks = strcmp(argv[5], "blocking") == 0;
    is_upload = strcmp(argv[4], "up") == 0;
    flow_count = number(argv[6]);
    call_size = number(argv[7]);
    work_ns = number(argv[8]) * (NS_PER_MS / 1000);
    signal(SIGPIPE, SIG_IGN);

    for (int flow = 0; flow < flow_count; flow++) {
        int fd = dial(argv[1], argv[2]);
        fd = argc > 9 ? put_behind(argv + 9, fd) : fd;
        flows[flow] = (struct pollfd){fd, is_upload ? POLLOUT : POLLIN, 0};
        if (!blocks)
            MUST(fcntl(fd, F_SETFL, O_NONBLOCK));
    }
    int echo = number(argv[3]) ? dial(argv[1], argv[3]) : -1;
    puts("ready");
    fflush(stdout);
    read_plan();

    for (int flow = 0; blocks && flow < flow_count; flow++)
        start(run_blocking, flow);
    if (!blocks)
        start(strcmp(argv[5], "poll") == 0 ? run_poll : run_epoll, 0);
    if (echo >= 0)
        start(run_requests, echo);
    report();
    if (filter)
        kill(filter, SIGKILL);
    return 0;
}
