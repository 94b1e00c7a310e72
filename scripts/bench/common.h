// Shared by the benchmark's programs.
#ifndef SCRIPTS_BENCH_COMMON_H
#define SCRIPTS_BENCH_COMMON_H

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "core/base/base.h"
#include "core/base/limit.h"

#define MUST(call) must(call, #call)

static inline long must(long result, const char *call)
{
    if (result < 0)
        err(1, "%s", call);
    return result;
}

static inline long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static inline int64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;
    MUST(clock_gettime(clock, &now));
    return now.tv_sec * (int64_t)NS_PER_S + now.tv_nsec;
}

static inline int64_t now_ns(void)
{
    return read_clock_ns(CLOCK_MONOTONIC);
}

static inline void sleep_until(int64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR)
        continue;
}

static inline struct sockaddr_in address_of(const char *host, int port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    if (inet_pton(AF_INET, host, &address.sin_addr) != 1)
        errx(1, "not an IPv4 address: %s", host);
    return address;
}

// Listens on a free port, and writes it to `address`.
static inline int listen_at(struct sockaddr_in *address)
{
    socklen_t length = sizeof *address;
    int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    MUST(bind(fd, (struct sockaddr *)address, length));
    MUST(listen(fd, SOMAXCONN));
    MUST(getsockname(fd, (struct sockaddr *)address, &length));
    return fd;
}

#endif
