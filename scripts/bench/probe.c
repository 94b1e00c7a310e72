// Measures what a preloaded limiter costs a process.
//
//   probe calls SOCKETS           runs of one call, each between marks, for callgrind and strace
//   probe own-calls SOCKETS       the same on connections whose ends both belong to its job
//   probe upload SIZE PAUSE_US    the same for 2 MiB in blocking writes; prints its sink and
//   seconds probe replies SIZE            the same for a request and its reply in an event loop
//   probe crowd SOCKETS           the same for sends that the limit holds back, in one epoll loop
//   probe memory SOCKETS          prints its dirty KiB once that many sockets have carried a byte
//   probe speed THREADS SIZE MS   prints throughput through the hooks over that through libc itself
#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>

#include "scripts/bench/common.h"

#define CALLS 500
#define CALL_BYTES 64
#define UPLOAD_BYTES (2L * 1024 * 1024)
#define CROWD_SENDS 3000
#define THREADS_MAX 2
#define SIZE_MAX_BYTES 65536
#define TURN_NS (10 * NS_PER_MS)
#define TURNS_MAX 2000

struct calls {
    int (*socket)(int, int, int);
    int (*connect)(int, const struct sockaddr *, socklen_t);
    int (*listen)(int, int);
    int (*accept)(int, struct sockaddr *, socklen_t *);
    ssize_t (*read)(int, void *, size_t);
    ssize_t (*write)(int, const void *, size_t);
};

struct pair {
    int out, in;
};

static struct calls libc;
static struct calls hooked;
// A shared pool counts a connection apart if it has seen the job listen for it.
static const struct calls *server = &libc;
static struct sockaddr_in address;
static int listener;
static size_t speed_size;
static int64_t speed_start_ns;
static int64_t turn_count;
static _Atomic uint64_t rounds_in_turn[TURNS_MAX];

static struct calls look_up(void *library)
{
    return (struct calls){dlsym(library, "socket"), dlsym(library, "connect"),
                          dlsym(library, "listen"), dlsym(library, "accept"),
                          dlsym(library, "read"),   dlsym(library, "write")};
}

static void pass(const struct calls *calls, struct pair pair, char *bytes, size_t size)
{
    for (size_t done = 0; done < size;)
        done += MUST(calls->write(pair.out, bytes, size - done));
    for (size_t done = 0; done < size;)
        done += MUST(calls->read(pair.in, bytes, size - done));
}

static struct pair open_pair(const struct calls *calls)
{
    struct pair pair = {.out = MUST(calls->socket(AF_INET, SOCK_STREAM, 0))};
    MUST(calls->connect(pair.out, (struct sockaddr *)&address, sizeof address));
    pair.in = MUST(server->accept(listener, NULL, NULL));
    MUST(setsockopt(pair.out, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    pass(calls, pair, (char[1]){0}, 1);
    return pair;
}

static void start_listening(void)
{
    socklen_t length = sizeof address;
    address = address_of("127.0.0.1", 0);
    listener = MUST(server->socket(AF_INET, SOCK_STREAM, 0));
    MUST(bind(listener, (struct sockaddr *)&address, length));
    MUST(server->listen(listener, SOMAXCONN));
    MUST(getsockname(listener, (struct sockaddr *)&address, &length));
}

static void open_sockets(long count)
{
    for (; count > 0; count -= 2)
        open_pair(&hooked);
}

// callgrind sees the function, and strace its system call.
__attribute__((noinline)) static void mark_run(void)
{
    getppid();
}

#define RUN(call)                                                                                  \
    do {                                                                                           \
        MUST(call);                                                                                \
        mark_run();                                                                                \
        for (int i = 0; i < CALLS; i++)                                                            \
            MUST(call);                                                                            \
        mark_run();                                                                                \
    } while (0)

static void probe_calls(void)
{
    char bytes[CALL_BYTES] = {0};
    int file = MUST(open("/dev/zero", O_RDWR));
    struct pair pair = open_pair(&hooked);
    RUN(write(file, bytes, sizeof bytes));
    RUN(read(file, bytes, sizeof bytes));
    RUN(write(pair.out, bytes, sizeof bytes));
    RUN(read(pair.in, bytes, sizeof bytes));
    RUN(send(pair.out, bytes, sizeof bytes, 0));
    RUN(recv(pair.in, bytes, sizeof bytes, 0));
    printf("%d\n", CALLS);
}

static void probe_upload(size_t size, int64_t pause_ns)
{
    static char bytes[SIZE_MAX_BYTES];
    struct pair pair = {.out = MUST(hooked.socket(AF_INET, SOCK_STREAM, 0))};
    MUST(hooked.connect(pair.out, (struct sockaddr *)&address, sizeof address));
    pair.in = MUST(server->accept(listener, NULL, NULL));
    pid_t sink = MUST(fork());
    if (sink == 0) {
        close(pair.out);
        while (libc.read(pair.in, bytes, sizeof bytes) > 0)
            continue;
        exit(0);
    }
    int64_t start_ns = now_ns();
    int64_t next_ns = start_ns;
    mark_run();
    for (long done = 0; done < UPLOAD_BYTES;) {
        done += MUST(write(pair.out, bytes, size));
        if (pause_ns > 0)
            sleep_until(next_ns += pause_ns);
    }
    mark_run();
    printf("%d %f\n", sink, (double)(now_ns() - start_ns) / NS_PER_S);
}

// As Redis's event loop does it, with a registration for each step.
static void await_by_epoll(int fd, short events)
{
    static int epoll;
    struct epoll_event event = {events, {.fd = fd}};
    epoll = epoll ? epoll : MUST(epoll_create1(0));
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
    MUST(epoll_wait(epoll, &event, 1, -1));
    MUST(epoll_ctl(epoll, EPOLL_CTL_DEL, fd, &event));
}

static void await_by_poll(int fd, short events)
{
    MUST(poll(&(struct pollfd){fd, events, 0}, 1, -1));
}

static long exchange(struct pair pair, void (*await)(int, short), size_t room)
{
    static char bytes[1024 * 1024];
    long count = CALL_BYTES;
    const int steps[][2] = {{pair.out, pair.in}, {pair.in, pair.out}};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        await(steps[i][0], POLLOUT);
        MUST(write(steps[i][0], bytes, count));
        await(steps[i][1], POLLIN);
        count = MUST(read(steps[i][1], bytes, min_u64(room, sizeof bytes)));
    }
    return count;
}

static void probe_replies(size_t room)
{
    struct pair pair = open_pair(&hooked);
    MUST(fcntl(pair.out, F_SETFL, O_NONBLOCK));
    MUST(fcntl(pair.in, F_SETFL, O_NONBLOCK));
    RUN(exchange(pair, await_by_epoll, room));
    RUN(exchange(pair, await_by_poll, room));
    printf("%d\n", CALLS);
}

static void probe_crowd(long count)
{
    static char bytes[512];
    int epoll = MUST(epoll_create1(0));
    struct pair pair = {0};
    for (long i = 0; i < count; i++) {
        pair = i % 2 ? pair : open_pair(&hooked);
        struct epoll_event event = {EPOLLOUT, {.fd = i % 2 ? pair.in : pair.out}};
        MUST(fcntl(event.data.fd, F_SETFL, O_NONBLOCK));
        MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, event.data.fd, &event));
    }
    // The first round lets every socket join the queue.
    long sends = 0;
    for (int round = 0; round < 2; round++, mark_run()) {
        for (sends = 0; sends < CROWD_SENDS;) {
            struct epoll_event events[256];
            int ready = MUST(epoll_wait(epoll, events, COUNT_OF(events), -1));
            for (int i = 0; i < ready; i++)
                sends += write(events[i].data.fd, bytes, sizeof bytes) > 0;
        }
    }
    printf("%ld\n", sends);
}

static void probe_memory(void)
{
    char line[128];
    long dirty_kib = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    if (!file)
        err(1, "smaps_rollup");
    while (fgets(line, sizeof line, file)) {
        if (strstr(line, "Private_Dirty:") || strstr(line, "Shared_Dirty:"))
            dirty_kib += number(strchr(line, ':') + 1);
    }
    fclose(file);
    printf("%ld\n", dirty_kib);
}

// All threads use the hooks in odd turns and libc in even ones, so noise falls on both alike.
static void *take_turns(void *pairs)
{
    char bytes[SIZE_MAX_BYTES] = {0};
    uint64_t rounds = 0;
    sleep_until(speed_start_ns);
    for (int64_t turn = 0; turn < turn_count; rounds++) {
        pass(turn % 2 ? &hooked : &libc, ((struct pair *)pairs)[turn % 2], bytes, speed_size);
        int64_t next = (now_ns() - speed_start_ns) / (int64_t)TURN_NS;
        if (next != turn) {
            rounds_in_turn[turn] += rounds;
            rounds = 0;
            turn = next;
        }
    }
    return NULL;
}

static void probe_speed(int thread_count)
{
    pthread_t threads[THREADS_MAX];
    struct pair pairs[THREADS_MAX][2];
    speed_start_ns = now_ns() + 5 * TURN_NS;
    for (int i = 0; i < thread_count; i++) {
        pairs[i][0] = open_pair(&libc);
        pairs[i][1] = open_pair(&hooked);
        if (pthread_create(&threads[i], NULL, take_turns, pairs[i]) != 0)
            errx(1, "cannot start a thread");
    }
    for (int i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    for (int64_t turn = 0; turn + 1 < turn_count; turn += 2) {
        if (rounds_in_turn[turn] > 0)
            printf("%f\n", (double)rounds_in_turn[turn + 1] / (double)rounds_in_turn[turn]);
    }
}

int main(int argc, char **argv)
{
    const char *mode = argc > 2 ? argv[1] : "";
    long count = argc > 2 ? number(argv[2]) : 0;
    libc = look_up(dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD));
    hooked = look_up(RTLD_DEFAULT);
    if (strcmp(mode, "own-calls") == 0)
        server = &hooked;
    if (count > 0)
        start_listening();
    if ((strcmp(mode, "calls") == 0 || server == &hooked) && count >= 2) {
        open_sockets(count - 2);
        probe_calls();
    } else if (strcmp(mode, "upload") == 0 && argc == 4 && count > 0 && count <= SIZE_MAX_BYTES) {
        probe_upload(count, number(argv[3]) * (NS_PER_MS / 1000));
    } else if (strcmp(mode, "replies") == 0 && count >= CALL_BYTES) {
        probe_replies(count);
    } else if (strcmp(mode, "crowd") == 0 && count >= 2) {
        probe_crowd(count);
    } else if (strcmp(mode, "memory") == 0) {
        open_sockets(count);
        probe_memory();
    } else if (strcmp(mode, "speed") == 0 && argc == 5 && count <= THREADS_MAX) {
        speed_size = min_u64(number(argv[3]), SIZE_MAX_BYTES);
        turn_count = min_i64(number(argv[4]) * NS_PER_MS / TURN_NS, TURNS_MAX);
        probe_speed(count);
    } else {
        errx(2, "usage: probe calls|own-calls|crowd|memory SOCKETS | replies SIZE | "
                "upload SIZE PAUSE_US | speed THREADS SIZE MS");
    }
    return 0;
}
