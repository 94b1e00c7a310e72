// Threads, a signal handler and forked children work on a few descriptor numbers at random. Any
// call may fail, but none may crash or hang, and the limit must be sound afterwards.
//
// RACING_MS sets how long it goes on.
#include <fcntl.h>
#include <sys/epoll.h>

#include "test/shim/scenario/scenario.h"

#define THREADS 4
#define FIRST_SOCKET 100
#define SOCKETS 6
#define FIRST_SET 200
#define SETS 2

static atomic_bool over;

static void put_at(int number, int fd)
{
    dup2(fd, number);
    close(fd);
}

// It is connected to itself, so that it has something to read.
static int looped_socket(int type)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, type, 0);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, 3000}, sizeof(struct timeval));
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (bind(fd, (struct sockaddr *)&address, length) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &length) == 0 &&
        connect(fd, (struct sockaddr *)&address, length) == 0)
        return fd;
    close(fd);
    return -1;
}

static void act(struct prng *prng)
{
    static const uint32_t modes[] = {0, EPOLLET, EPOLLONESHOT, EPOLLEXCLUSIVE};
    int fd = FIRST_SOCKET + (int)prng_below(prng, SOCKETS);
    int set = FIRST_SET + (int)prng_below(prng, SETS);
    struct epoll_event event = {EPOLLIN | EPOLLOUT | modes[prng_below(prng, 4)],
                                {.u64 = prng_below(prng, 4)}};
    char buffer[2000];
    uint64_t choice = prng_below(prng, 64);
    if (choice < 6)
        put_at(fd, looped_socket(choice % 2 ? SOCK_STREAM : SOCK_DGRAM));
    else if (choice < 8)
        close(fd);
    else if (choice < 10)
        dup2(FIRST_SOCKET + (int)prng_below(prng, SOCKETS), fd);
    else if (choice < 11)
        put_at(set, epoll_create1(0));
    else if (choice < 12)
        shutdown(fd, SHUT_WR);
    else if (choice < 28)
        epoll_ctl(set, (int)prng_between(prng, EPOLL_CTL_ADD, EPOLL_CTL_MOD), fd, &event);
    else if (choice < 38)
        epoll_wait(set, &event, 1, choice == 28);
    else if (choice < 42)
        poll(&(struct pollfd){fd, POLLIN | POLLOUT, 0}, 1, choice == 38);
    else if (choice < 54)
        send(fd, payload, prng_below(prng, 6000), choice == 42 ? 0 : MSG_DONTWAIT);
    else
        recv(fd, buffer, sizeof buffer, MSG_DONTWAIT);
}

static void *act_until_over(void *seed)
{
    for (struct prng prng = prng_seeded((uintptr_t)seed); !over;)
        act(&prng);
    return NULL;
}

static void act_in_handler(int number)
{
    static _Atomic uint64_t seed;
    int saved_errno = errno;
    act(&(struct prng){atomic_fetch_add(&seed, number)});
    errno = saved_errno;
}

static void close_all(void)
{
    for (int fd = FIRST_SOCKET; fd < FIRST_SET + SETS; fd++)
        close(fd);
}

TEST(the_limit_is_sound_after_a_race_for_descriptors)
{
    const char *chosen = getenv("RACING_MS");
    int64_t end_ms = now_ms() + (chosen ? strtol(chosen, NULL, 10) : 600);
    pthread_t threads[THREADS];
    signal(SIGPIPE, SIG_IGN);
    handle(SIGUSR1, act_in_handler, SA_RESTART);
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread_on(act_until_over, i);
    for (struct prng prng = prng_seeded(THREADS); now_ms() < end_ms; prng_next(&prng)) {
        pthread_kill(threads[prng_below(&prng, THREADS)], SIGUSR1);
        pid_t child = fork();
        if (child == 0) {
            for (int i = 0; i < 30; i++)
                act(&prng);
            close_all();
            _exit(0);
        }
        check_ends_well(child);
    }
    over = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    close_all();
    int fd = plain_link().near;
    CHECK_EQ(write(fd, payload, burst * 2), burst * 2);
    CHECK_LIMITED(fd);
    AWAIT(count_threads() == 1);
}
