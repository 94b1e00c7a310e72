// One interface over every way to wait for descriptors, so that a scenario is written once.
#ifndef TEST_SHIM_SCENARIO_LOOP_H
#define TEST_SHIM_SCENARIO_LOOP_H

#include "test/shim/scenario/scenario.h"

#include <sys/epoll.h>
#include <sys/select.h>

#define LOOP_MAX 16

enum style {
    POLL,
    PPOLL,
    RAW_PPOLL,
    SELECT,
    PSELECT,
    RAW_PSELECT,
    EPOLL_LEVEL,
    EPOLL_PWAIT,
    EPOLL_PWAIT2,
    RAW_EPOLL,
    RAW_EPOLL_PWAIT2,
    EPOLL_ONE_SHOT,
    EPOLL_EDGE,
    EPOLL_EXCLUSIVE,
    EPOLL_DUPLICATED,
    EPOLL_IN_EPOLL,
    EPOLL_IN_POLL,
    STYLES,
};

static const char *const style_names[STYLES] = {
    "poll",
    "ppoll",
    "raw ppoll",
    "select",
    "pselect",
    "raw pselect",
    "epoll",
    "epoll_pwait",
    "epoll_pwait2",
    "raw epoll",
    "raw epoll_pwait2",
    "one-shot epoll",
    "edge-triggered epoll",
    "exclusive epoll",
    "dup of an epoll",
    "epoll in epoll",
    "epoll in poll",
};

// poll's event bits are epoll's too.
static struct {
    enum style style;
    int count;
    struct pollfd entries[LOOP_MAX];
    int set;
    int outer;
    int wakeups;
} loop;

static inline void loop_control(int operation, int index)
{
    struct pollfd *entry = &loop.entries[index];
    struct epoll_event event = {.events = entry->events, .data.u64 = index};

    if (loop.style == EPOLL_ONE_SHOT)
        event.events |= EPOLLONESHOT;
    if (loop.style == EPOLL_EDGE)
        event.events |= EPOLLET;
    if (loop.style == EPOLL_EXCLUSIVE)
        event.events = (event.events & (EPOLLIN | EPOLLOUT)) | EPOLLEXCLUSIVE;
    if (loop.style == RAW_EPOLL)
        CHECK_EQ(syscall(SYS_epoll_ctl, loop.set, operation, entry->fd, &event), 0);
    else if (loop.style >= EPOLL_LEVEL)
        CHECK_EQ(epoll_ctl(loop.set, operation, entry->fd, &event), 0);
}

static inline int loop_add(int fd, short events)
{
    set_nonblocking(fd);
    loop.entries[loop.count] = (struct pollfd){fd, events, 0};
    loop_control(EPOLL_CTL_ADD, loop.count);
    return loop.count++;
}

static inline void loop_remove(int index)
{
    loop_control(EPOLL_CTL_DEL, index);
    loop.entries[index] = (struct pollfd){.fd = -1};
}

static inline int loop_select(struct timespec timeout, const sigset_t *mask)
{
    fd_set readable;
    fd_set writable;
    struct timeval coarse = {timeout.tv_sec, timeout.tv_nsec / 1000};
    long raw[2] = {(long)timeout.tv_sec, timeout.tv_nsec};
    int ready = 0;

    FD_ZERO(&readable);
    FD_ZERO(&writable);
    for (struct pollfd *entry = loop.entries; entry < loop.entries + loop.count; entry++) {
        if (entry->events & POLLIN)
            FD_SET(entry->fd, &readable);
        if (entry->events & POLLOUT)
            FD_SET(entry->fd, &writable);
    }
    if (loop.style == SELECT)
        ready = select(FD_SETSIZE, &readable, &writable, NULL, &coarse);
    else if (loop.style == PSELECT)
        ready = pselect(FD_SETSIZE, &readable, &writable, NULL, &timeout, mask);
    else
        ready = (int)syscall(SYS_pselect6, FD_SETSIZE, &readable, &writable, NULL, raw, NULL);
    for (struct pollfd *entry = loop.entries; entry < loop.entries + loop.count; entry++) {
        if (entry->fd >= 0 && FD_ISSET(entry->fd, &readable))
            entry->revents |= POLLIN;
        if (entry->fd >= 0 && FD_ISSET(entry->fd, &writable))
            entry->revents |= POLLOUT;
    }
    return ready;
}

static inline int loop_epoll(int timeout_ms, struct timespec timeout, const sigset_t *mask)
{
    struct epoll_event events[LOOP_MAX];
    int ready = 0;

    if (loop.style == EPOLL_IN_EPOLL || loop.style == EPOLL_IN_POLL) {
        ready = loop.style == EPOLL_IN_EPOLL
                    ? epoll_wait(loop.outer, events, 1, timeout_ms)
                    : poll(&(struct pollfd){loop.set, POLLIN, 0}, 1, timeout_ms);
        ready = ready > 0 ? epoll_wait(loop.set, events, LOOP_MAX, 0) : ready;
    } else if (loop.style == EPOLL_PWAIT) {
        ready = epoll_pwait(loop.set, events, LOOP_MAX, timeout_ms, mask);
    } else if (loop.style == EPOLL_PWAIT2) {
        ready = epoll_pwait2(loop.set, events, LOOP_MAX, &timeout, mask);
    } else if (loop.style == RAW_EPOLL_PWAIT2) {
        ready = raw_epoll_pwait2(loop.set, events, LOOP_MAX, &timeout, mask);
    } else if (loop.style == RAW_EPOLL) {
        ready = (int)syscall(SYS_epoll_pwait, loop.set, events, LOOP_MAX, timeout_ms, NULL, 8);
    } else {
        ready = epoll_wait(loop.style == EPOLL_DUPLICATED ? loop.outer : loop.set, events, LOOP_MAX,
                           timeout_ms);
    }
    for (int i = 0; i < ready; i++) {
        CHECK_LT(events[i].data.u64, loop.count);
        CHECK_EQ(loop.entries[events[i].data.u64].revents, 0);
        loop.entries[events[i].data.u64].revents = (short)events[i].events;
    }
    return ready;
}

// Fills in revents. A wait may end empty only when its time is up, except that a set within
// another can look ready for nothing, as it may under the kernel alone.
static inline int loop_wait(int timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    long raw[2] = {(long)timeout.tv_sec, timeout.tv_nsec};
    int64_t start_ms = now_ms();
    int ready = 0;
    int marked = 0;
    sigset_t mask;

    sigemptyset(&mask);
    for (int i = 0; i < loop.count; i++) {
        if (loop.style == EPOLL_ONE_SHOT && loop.entries[i].revents)
            loop_control(EPOLL_CTL_MOD, i);
        loop.entries[i].revents = 0;
    }
    if (loop.style == POLL)
        ready = poll(loop.entries, loop.count, timeout_ms);
    else if (loop.style == PPOLL)
        ready = ppoll(loop.entries, loop.count, &timeout, &mask);
    else if (loop.style == RAW_PPOLL)
        ready = (int)syscall(SYS_ppoll, loop.entries, loop.count, raw, NULL, 8);
    else if (loop.style < EPOLL_LEVEL)
        ready = loop_select(timeout, &mask);
    else
        ready = loop_epoll(timeout_ms, timeout, &mask);

    for (int i = 0; i < loop.count; i++)
        marked += loop.entries[i].revents != 0;
    CHECK_GE(ready, marked);
    CHECK_LE(ready, 2 * marked);
    if (ready == 0 && loop.style < EPOLL_IN_EPOLL)
        CHECK_GE(now_ms() - start_ms, timeout_ms);
    loop.wakeups++;
    return ready;
}

// Waits for an event that must come.
static inline void loop_await(void)
{
    int64_t start_ms = now_ms();
    while (loop_wait(STALL_MS) == 0)
        CHECK_LT(now_ms() - start_ms, STALL_MS);
}

static inline void loop_start(int index)
{
    loop.style = index % STYLES;
    check_case("%s, %s a refiller", style_names[loop.style], index < STYLES ? "with" : "without");
    if ((loop.style == EPOLL_PWAIT2 || loop.style == RAW_EPOLL_PWAIT2) &&
        kernel(SYS_epoll_pwait2, -1, NULL, 0, NULL, NULL, 0) < 0 && errno == ENOSYS)
        check_skip("the kernel lacks epoll_pwait2");
    if (index >= STYLES)
        forbid_threads();
    loop.set = epoll_create1(0);
    loop.outer = loop.style == EPOLL_DUPLICATED ? dup(loop.set) : epoll_create1(0);
    if (loop.style == EPOLL_IN_EPOLL)
        CHECK_EQ(
            epoll_ctl(loop.outer, EPOLL_CTL_ADD, loop.set, &(struct epoll_event){EPOLLIN, {0}}), 0);
}

// A test that runs once for each style, with and without the refiller thread.
#define LOOP_TEST(name)                                                                            \
    static void body_##name(void);                                                                 \
    static void case_##name(int index)                                                             \
    {                                                                                              \
        loop_start(index);                                                                         \
        body_##name();                                                                             \
    }                                                                                              \
    TEST(name)                                                                                     \
    {                                                                                              \
        each_case(2 * STYLES, case_##name);                                                        \
    }                                                                                              \
    static void body_##name(void)

#endif
