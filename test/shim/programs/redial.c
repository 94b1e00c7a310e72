// Connects to a loopback port again and again, and prints how often each outcome was seen.
//
//   redial WAY PORT COUNT     WAY names how the outcome is learnt; see `ways`
//   redial sweep PORT COUNT   blocks, at a new loopback address each time; prints its peak KiB too
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#define PATIENCE_MS 40
#define ERRNO_LIMIT 200

static struct sockaddr_in server = {.sin_family = AF_INET};
static sigjmp_buf alarm_jump;

static int dial(int fd)
{
    return connect(fd, (struct sockaddr *)&server, sizeof server) == 0 ? 0 : errno;
}

static short wait_for_answer(int fd)
{
    struct pollfd polled = {fd, POLLOUT, 0};
    poll(&polled, 1, PATIENCE_MS);
    return polled.revents;
}

static int take_error(int fd)
{
    int error;
    socklen_t length = sizeof error;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) != 0)
        err(1, "SO_ERROR");
    return error;
}

static int by_so_error(int fd)
{
    return wait_for_answer(fd) ? take_error(fd) : ETIME;
}

static int by_early_so_error(int fd)
{
    int error = take_error(fd);
    return error ? error : by_so_error(fd);
}

static int by_second_connect(int fd)
{
    wait_for_answer(fd);
    int error = dial(fd);
    return error == EALREADY ? ETIME : error;
}

static int by_send(int fd)
{
    if (!wait_for_answer(fd))
        return ETIME;
    return send(fd, "x", 1, MSG_NOSIGNAL) == 1 ? 0 : errno;
}

static int by_read(int fd)
{
    char byte;
    if (!wait_for_answer(fd))
        return ETIME;
    return read(fd, &byte, 1) >= 0 || errno == EAGAIN ? 0 : errno;
}

static int by_poll_alone(int fd)
{
    short events = wait_for_answer(fd);
    if (events & POLLERR)
        return ECONNREFUSED;
    return events ? 0 : ETIME;
}

// The copy stays open, so the attempt goes on.
static int by_handing_on(int fd)
{
    return dup(fd) < 0 ? errno : EINPROGRESS;
}

static void jump(int signal)
{
    siglongjmp(alarm_jump, signal);
}

static int dial_under_alarm(int fd)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = jump}, NULL);
    if (sigsetjmp(alarm_jump, 1))
        return ETIME;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = PATIENCE_MS * 1000}, NULL);
    int error = dial(fd);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return error;
}

static int dial_a_copy(int fd)
{
    int copy = dup(fd);
    int error = dial(copy);
    close(copy);
    return error;
}

static int dial_next_address(int fd)
{
    server.sin_addr.s_addr = htonl(ntohl(server.sin_addr.s_addr) + 1);
    return dial(fd);
}

static const struct way {
    const char *name;
    int (*start)(int fd);
    int (*finish)(int fd); // for a socket that does not block
} ways[] = {
    {"blocking", dial, NULL},
    {"copy", dial_a_copy, NULL},
    {"alarm", dial_under_alarm, NULL},
    {"sweep", dial_next_address, NULL},
    {"so-error", dial, by_so_error},
    {"early-so-error", dial, by_early_so_error},
    {"again", dial, by_second_connect},
    {"send", dial, by_send},
    {"read", dial, by_read},
    {"poll", dial, by_poll_alone},
    {"hand-on", dial, by_handing_on},
};

static int attempt(const struct way *way)
{
    int fd = socket(AF_INET, SOCK_STREAM | (way->finish ? SOCK_NONBLOCK : 0), 0);
    if (fd < 0)
        err(1, "socket");
    int error = way->start(fd);
    if (error == EINPROGRESS && way->finish)
        error = way->finish(fd);
    close(fd);
    return error;
}

int main(int argc, char **argv)
{
    const struct way *way = NULL;
    for (size_t i = 0; argc == 4 && i < sizeof ways / sizeof *ways; i++) {
        if (strcmp(argv[1], ways[i].name) == 0)
            way = &ways[i];
    }
    if (!way)
        errx(2, "usage: redial WAY PORT COUNT");
    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    server.sin_port = htons(strtol(argv[2], NULL, 10));

    static long seen[ERRNO_LIMIT];
    for (long count = strtol(argv[3], NULL, 10); count > 0; count--)
        seen[attempt(way)]++;
    for (int error = 0; error < ERRNO_LIMIT; error++) {
        if (seen[error])
            printf("%ld %s\n", seen[error], error == ETIME ? "Gave up" : strerror(error));
    }
    struct rusage usage;
    if (way->start == dial_next_address && getrusage(RUSAGE_SELF, &usage) == 0)
        printf("%ld\n", usage.ru_maxrss);
    return 0;
}
