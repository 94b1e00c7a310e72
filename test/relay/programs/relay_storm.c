// A client and a server in one process, under a storm of signals. It fails if a connection is lost
// or doubled, a descriptor leaks, or memory changes after the call that owned it has returned.
//
//   relay_storm restart COUNT     the handler has SA_RESTART, as Go's do
//   relay_storm interrupt COUNT   it has not, and each call is made again after EINTR
//
// With a further argument, the main thread exits first.
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define PAUSE_US 100
#define PATIENCE_S 20
#define FDS_CHECKED 64
#define ABANDONED_MAX 4096

struct name {
    struct sockaddr_in address;
    socklen_t size;
};

// The buffers of interrupted calls, which must stay as they were left.
static _Thread_local struct name abandoned[ABANDONED_MAX];
static _Thread_local unsigned abandoned_count;

static struct sockaddr_in address = {.sin_family = AF_INET};
static int listener;
static long count;
static bool restarts;
static atomic_int running = 2;
static atomic_long signals_taken;
static atomic_bool has_progressed;

static void on_signal(int number)
{
    (void)number;
    signals_taken++;
}

static bool is_interrupted(long result, const char *call)
{
    if (result >= 0)
        return false;
    if (errno != EINTR || restarts)
        err(1, "%s", call);
    return true;
}

static void check_abandoned(void)
{
    static const struct name blank;
    for (; abandoned_count > 0; abandoned_count--) {
        if (memcmp(&abandoned[abandoned_count - 1], &blank, sizeof blank) != 0)
            errx(1, "a buffer was written after its call had returned");
    }
}

static int ask_name(int (*call)(int fd, struct name *name), int fd, struct sockaddr_in *answer)
{
    for (;; abandoned_count++) {
        if (abandoned_count == ABANDONED_MAX)
            check_abandoned();
        struct name *name = &abandoned[abandoned_count];
        name->size = sizeof name->address;
        int result = call(fd, name);
        *answer = name->address;
        memset(name, 0, sizeof *name);
        if (!is_interrupted(result, "accept or getsockname"))
            return result;
    }
}

static int call_accept(int fd, struct name *name)
{
    return accept(fd, (struct sockaddr *)&name->address, &name->size);
}

// After an interruption too, it trusts poll to tell of the connection.
static int call_poll_and_accept(int fd, struct name *name)
{
    while (poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) != 1)
        ;
    return call_accept(fd, name);
}

static int call_getsockname(int fd, struct name *name)
{
    return getsockname(fd, (struct sockaddr *)&name->address, &name->size);
}

static void move(int fd, void *data, size_t size, bool sends)
{
    ssize_t moved;
    do
        moved = sends ? write(fd, data, size) : read(fd, data, size);
    while (is_interrupted(moved, "transfer"));
    if (moved != (ssize_t)size)
        errx(1, "a connection ended early");
}

static void *serve(void *unused)
{
    for (long i = 0; i < count; i++) {
        struct sockaddr_in seen;
        struct sockaddr_in told;
        int fd = ask_name(i % 3 ? call_poll_and_accept : call_accept, listener, &seen);
        move(fd, &told, sizeof told, false);
        if (memcmp(&seen, &told, sizeof seen) != 0)
            errx(1, "accept gave the wrong address");
        move(fd, "k", 1, true);
        has_progressed = true;
        close(fd);
    }
    check_abandoned();
    running--;
    return unused;
}

static void connect_fully(int fd)
{
    for (bool is_first = true; connect(fd, (struct sockaddr *)&address, sizeof address) != 0;) {
        if (errno == EISCONN && !is_first)
            return;
        if (errno != EINPROGRESS && errno != EALREADY)
            is_interrupted(-1, "connect");
        is_first = false;
    }
}

static void *dial(void *unused)
{
    for (long i = 0; i < count; i++) {
        struct sockaddr_in own;
        int fd = socket(AF_INET, SOCK_STREAM | (i % 2 ? SOCK_NONBLOCK : 0), 0);
        connect_fully(fd);
        fcntl(fd, F_SETFL, 0);
        ask_name(call_getsockname, fd, &own);
        move(fd, &own, sizeof own, true);
        move(fd, &own, 1, false);
        close(fd);
    }
    check_abandoned();
    running--;
    return unused;
}

static int count_fds(void)
{
    int open_count = 0;
    for (int fd = 0; fd < FDS_CHECKED; fd++)
        open_count += fcntl(fd, F_GETFD) >= 0;
    return open_count;
}

static void *run_storm(void *main_thread)
{
    pthread_t threads[2];
    if (main_thread)
        pthread_join(*(pthread_t *)main_thread, NULL);
    int fds_before = count_fds();
    pthread_create(&threads[0], NULL, serve, NULL);
    pthread_create(&threads[1], NULL, dial, NULL);
    prctl(PR_SET_TIMERSLACK, 1);
    alarm(PATIENCE_S + (unsigned)count / 5);
    // It lets up while nothing gets done, since on a slow machine no call might fit between two.
    for (unsigned seed = 1, in_vain = 0; running > 0; in_vain++) {
        if (atomic_exchange(&has_progressed, false))
            in_vain -= in_vain / 4;
        pthread_kill(threads[rand_r(&seed) % 2], SIGURG);
        usleep(rand_r(&seed) % (PAUSE_US + in_vain * in_vain));
    }
    if (count_fds() != fds_before)
        errx(1, "%d descriptors have leaked", count_fds() - fds_before);
    if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0) != 0)
        errx(1, "the listener has a connection that nobody made");
    printf("%ld\n", signals_taken);
    exit(0);
}

int main(int argc, char **argv)
{
    static pthread_t main_thread;
    socklen_t size = sizeof address;
    if (argc < 3)
        errx(2, "usage: relay_storm restart|interrupt COUNT [headless]");
    restarts = strcmp(argv[1], "restart") == 0;
    count = strtol(argv[2], NULL, 10);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, size) != 0 || listen(listener, 8) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0)
        err(1, "listen");
    sigaction(SIGURG,
              &(struct sigaction){.sa_handler = on_signal, .sa_flags = restarts ? SA_RESTART : 0},
              NULL);
    if (argc == 3)
        run_storm(NULL);
    main_thread = pthread_self();
    pthread_create(&(pthread_t){0}, NULL, run_storm, &main_thread);
    pthread_exit(NULL);
}
