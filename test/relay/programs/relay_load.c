// Loads for the relay's tests and benchmark, on loopback. Each measure prints one number.
//
//   relay_load echo                 prints its port, then echoes for any number of clients
//   relay_load read PORT MS         bytes a second read, over that time and after a warm-up
//   relay_load write PORT MS        the same, written
//   relay_load connect PORT COUNT   the median time of a connect, in ns
//   relay_load short PORT MS        connections a second that each echo one byte, one at a time
//   relay_load start COUNT COMMAND...   the median time that the command takes, in ns
//   relay_load nothing              ends at once, and prints nothing
//   relay_load crowd PORT COUNT     its parent's peak memory in KiB, with that many echoes at once
//   relay_load self                 bytes sent to a listener of its own, whose addresses it checks
#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_MS INT64_C(1000000)
#define WARM_UP_NS (400 * NS_PER_MS)
#define COUNT_MAX 10000
#define ECHO_BYTES 8192

static char buffer[1 << 17];
static int64_t took_ns[COUNT_MAX];
static struct sockaddr_in address = {.sin_family = AF_INET};

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

static int dial(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        err(1, "connect");
    return fd;
}

static int listen_anywhere(void)
{
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0)
        err(1, "listen");
    return fd;
}

static void watch(int epoll, int fd)
{
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

static _Noreturn void echo(void)
{
    int listener = listen_anywhere();
    int epoll = epoll_create1(0);
    watch(epoll, listener);
    dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port));
    for (struct epoll_event event;;) {
        if (epoll_wait(epoll, &event, 1, -1) != 1)
            continue;
        int fd = event.data.fd;
        if (fd == listener) {
            watch(epoll, accept(listener, NULL, NULL));
            continue;
        }
        ssize_t got = read(fd, buffer, sizeof buffer);
        if (got <= 0 || send(fd, buffer, got, MSG_NOSIGNAL) != got)
            close(fd);
    }
}

// The slope of a least-squares line through the running total, so that the steps in which buffers
// fill and empty do not show.
static int64_t measure_rate(bool writes, int64_t duration_ns)
{
    double count = 0, sum_t = 0, sum_b = 0, sum_tt = 0, sum_tb = 0, bytes = 0;
    size_t size = 1024;
    int fd = dial();
    for (int64_t start_ns = now_ns() + WARM_UP_NS, at_ns = 0; at_ns < duration_ns;) {
        ssize_t moved = writes ? write(fd, buffer, size) : read(fd, buffer, sizeof buffer);
        if (moved <= 0)
            err(1, "transfer");
        bytes += (double)moved;
        at_ns = now_ns() - start_ns;
        if (at_ns < 0) {
            size += size < sizeof buffer && bytes > 64.0 * (double)size ? size : 0;
            continue;
        }
        double seconds = (double)at_ns / 1e9;
        count++;
        sum_t += seconds;
        sum_b += bytes;
        sum_tt += seconds * seconds;
        sum_tb += seconds * bytes;
    }
    return (int64_t)((count * sum_tb - sum_t * sum_b) / (count * sum_tt - sum_t * sum_t));
}

static int by_value(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void echo_and_close(int fd)
{
    if (write(fd, buffer, 1) != 1 || read(fd, buffer, 1) != 1)
        err(1, "echo");
    close(fd);
}

static int64_t median_ns(int count)
{
    qsort(took_ns, count, sizeof *took_ns, by_value);
    return took_ns[count / 2];
}

static int64_t measure_connects(int count)
{
    for (int i = 0; i < count; i++) {
        int64_t start_ns = now_ns();
        int fd = dial();
        took_ns[i] = now_ns() - start_ns;
        echo_and_close(fd);
    }
    return median_ns(count);
}

static int64_t measure_short_connections(int64_t duration_ns)
{
    int64_t count = 0;
    int64_t start_ns = now_ns();
    for (; now_ns() - start_ns < duration_ns; count++)
        echo_and_close(dial());
    return count * 1000 * NS_PER_MS / (now_ns() - start_ns);
}

static int64_t measure_starts(int count, char **command)
{
    for (int i = 0; i < count; i++) {
        int64_t start_ns = now_ns();
        pid_t child;
        int status = 0;
        if (posix_spawn(&child, command[0], NULL, NULL, command, environ) != 0 ||
            waitpid(child, &status, 0) != child || status != 0)
            errx(1, "%s has failed", command[0]);
        took_ns[i] = now_ns() - start_ns;
    }
    return median_ns(count);
}

static int checked_count(long count)
{
    if (count < 1 || count > COUNT_MAX)
        errx(2, "the count must be from 1 to %d", COUNT_MAX);
    return (int)count;
}

static int64_t parent_peak_kib(void)
{
    char line[256];
    int64_t kib = -1;
    snprintf(line, sizeof line, "/proc/%d/status", (int)getppid());
    FILE *status = fopen(line, "r");
    if (!status)
        err(1, "%s", line);
    while (fgets(line, sizeof line, status)) {
        if (strncmp(line, "VmHWM:", 6) == 0)
            kib = strtoll(line + 6, NULL, 10);
    }
    fclose(status);
    return kib;
}

static int64_t measure_crowd(int count)
{
    static int fds[COUNT_MAX];
    for (int i = 0; i < count; i++)
        fds[i] = dial();
    for (int i = 0; i < count; i++) {
        memset(buffer, i, ECHO_BYTES);
        if (write(fds[i], buffer, ECHO_BYTES) != ECHO_BYTES)
            err(1, "write");
    }
    for (int i = 0; i < count; i++) {
        if (recv(fds[i], buffer, ECHO_BYTES, MSG_WAITALL) != ECHO_BYTES || buffer[0] != (char)i ||
            memcmp(buffer, buffer + 1, ECHO_BYTES - 1) != 0)
            errx(1, "connection %d got the wrong echo", i);
    }
    return parent_peak_kib();
}

static int64_t talk_to_self(void)
{
    struct sockaddr_in seen[3];
    socklen_t size = sizeof *seen;
    int listener = listen_anywhere();
    int client = dial();
    int server = accept(listener, (struct sockaddr *)&seen[0], &size);
    int idle_s = 33;
    if (getsockname(client, (struct sockaddr *)&seen[1], &size) != 0 ||
        getpeername(client, (struct sockaddr *)&seen[2], &size) != 0 ||
        memcmp(&seen[0], &seen[1], size) != 0 || memcmp(&seen[2], &address, size) != 0)
        errx(1, "the addresses differ");
    size = sizeof idle_s;
    if (setsockopt(client, IPPROTO_TCP, TCP_KEEPIDLE, &idle_s, size) != 0 ||
        getsockopt(client, IPPROTO_TCP, TCP_KEEPIDLE, &idle_s, &size) != 0 || idle_s != 33)
        errx(1, "the option did not hold");
    if (write(client, buffer, ECHO_BYTES) != ECHO_BYTES)
        err(1, "write");
    return recv(server, buffer, ECHO_BYTES, MSG_WAITALL);
}

static int64_t run(const char *mode, long amount)
{
    if (strcmp(mode, "echo") == 0)
        echo();
    if (strcmp(mode, "self") == 0)
        return talk_to_self();
    if (strcmp(mode, "read") == 0 || strcmp(mode, "write") == 0)
        return measure_rate(mode[0] == 'w', amount * NS_PER_MS);
    if (strcmp(mode, "short") == 0)
        return measure_short_connections(amount * NS_PER_MS);
    int count = checked_count(amount);
    return strcmp(mode, "connect") == 0 ? measure_connects(count) : measure_crowd(count);
}

int main(int argc, char **argv)
{
    struct rlimit files;
    if (argc == 2 && strcmp(argv[1], "nothing") == 0)
        return 0;
    if (argc > 3 && strcmp(argv[1], "start") == 0) {
        printf("%" PRId64 "\n", measure_starts(checked_count(strtol(argv[2], NULL, 10)), argv + 3));
        return 0;
    }
    if (argc != 2 && argc != 4)
        errx(2, "usage: see the top of relay_load.c");
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address.sin_port = argc == 4 ? htons(strtol(argv[2], NULL, 10)) : 0;
    printf("%" PRId64 "\n", run(argv[1], argc == 4 ? strtol(argv[3], NULL, 10) : 0));
    return 0;
}
