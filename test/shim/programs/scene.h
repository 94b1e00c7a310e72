// What the life-cycle programs share. They are run under the shim at SCENE_RATE, and send to
// sockets of their own, whose buffers hold all of it.
#ifndef TEST_PROGRAMS_SCENE_H
#define TEST_PROGRAMS_SCENE_H

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "test/support/check.h"

#define SCENE_RATE 100000
#define SCENE_BURST (SCENE_RATE / 20)

// The limit needs 200 ms for this, once the burst is spent.
#define LOAD_BYTES 25000
// A datagram that waits half a second, with nothing sent meanwhile.
#define LONG_WAIT_BYTES 60000

static char payload[1 << 20];

struct pair {
    int near;
    int far;
};

static inline int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline void sleep_ms(int ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0)
        ;
}

#define AWAIT(condition)                                                                           \
    for (int64_t until_ms = now_ms() + 10000; !(condition); sleep_ms(2))                           \
    check_true(__FILE__, __LINE__, "in time: " #condition, now_ms() < until_ms)

// libc's own function, as a foreign-function interface finds it: no hook stands in front.
#define UNHOOKED(name) ((__typeof__(&(name)))dlsym(dlopen("libc.so.6", RTLD_LAZY), #name))

static inline struct pair connected(int type)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    struct pair pair = {socket(AF_INET, type, 0), socket(AF_INET, type, 0)};
    CHECK_EQ(bind(pair.far, (struct sockaddr *)&address, length), 0);
    CHECK_EQ(getsockname(pair.far, (struct sockaddr *)&address, &length), 0);
    CHECK(type != SOCK_STREAM || listen(pair.far, 1) == 0);
    CHECK_EQ(connect(pair.near, (struct sockaddr *)&address, length), 0);
    if (type == SOCK_STREAM) {
        int listener = pair.far;
        pair.far = accept(listener, NULL, NULL);
        close(listener);
    }
    return pair;
}

static inline int unread_bytes(int fd)
{
    int bytes = -1;
    CHECK_EQ(ioctl(fd, FIONREAD, &bytes), 0);
    return bytes;
}

// A busy machine can only add time, so the lower margin is the tight one.
static inline void check_paced(int64_t start_ms, int bytes)
{
    int64_t took_ms = now_ms() - start_ms;
    int64_t due_ms = (int64_t)(bytes - SCENE_BURST) * 1000 / SCENE_RATE;
    CHECK_GE(took_ms, due_ms * 8 / 10);
    CHECK_LE(took_ms, due_ms * 2 + 2000);
}

static inline void check_limited(int fd)
{
    int64_t start_ms = now_ms();
    CHECK_EQ(write(fd, payload, LOAD_BYTES), LOAD_BYTES);
    check_paced(start_ms, LOAD_BYTES);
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
        CHECK_GT(write(fd, payload, SCENE_BURST), 0);
        // Beside another allocator, only a wait for readiness starts it.
        while (send(fd, payload, SCENE_BURST, MSG_DONTWAIT) > 0)
            ;
        CHECK_EQ(poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1), 1);
    }
}

static inline pthread_t start_thread(void *(*body)(void *), intptr_t argument)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, body, (void *)argument), 0);
    return thread;
}

static inline void *send_for_ever(void *fd)
{
    while (send((int)(intptr_t)fd, payload, LONG_WAIT_BYTES, MSG_NOSIGNAL) > 0)
        ;
    return NULL;
}

static inline void check_ends_well(pid_t child)
{
    int status = -1;
    CHECK_GT(child, 0);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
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
