#include "cli/relay/loop/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/sys/clock.h"
#include "core/base/base.h"
#include "core/base/kernel_abi.h"

#define LOOP_BATCH 64

static int epoll = -1;
static struct timer *timers;

// Made directly, because libc may be older than the kernel. Its time is 64 bits wide everywhere.
static int wait_for_events(struct epoll_event *events, int64_t timeout_ns)
{
    int64_t timeout[2] = {timeout_ns / NS_PER_S, timeout_ns % NS_PER_S};
    return (int)syscall(SYS_epoll_pwait2, epoll, events, LOOP_BATCH, timeout, NULL, 0);
}

bool loop_open(void)
{
    struct epoll_event events[LOOP_BATCH];
    epoll = epoll_create1(EPOLL_CLOEXEC);
    return epoll >= 0 && wait_for_events(events, 0) == 0;
}

bool loop_add(int fd, uint32_t events, struct io_handler *handler)
{
    struct epoll_event event = {.events = events, .data.ptr = handler};
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

void loop_forget(int fd)
{
    epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL);
}

void timer_set(struct timer *timer, int64_t due_ns)
{
    if (!timer->listed) {
        timer->listed = true;
        timer->due_ns = NEVER_NS;
        timer->next = timers;
        timers = timer;
    }
    timer->due_ns = min_i64(timer->due_ns, due_ns);
}

void loop_turn(int64_t deadline_ns)
{
    struct epoll_event events[LOOP_BATCH];

    for (struct timer *timer = timers; timer; timer = timer->next)
        deadline_ns = min_i64(deadline_ns, timer->due_ns);
    int count = wait_for_events(events, max_i64(deadline_ns - clock_now_ns(), 0));
    for (int i = 0; i < count; i++) {
        struct io_handler *handler = events[i].data.ptr;
        handler->ready(handler, events[i].events);
    }

    int64_t now_ns = clock_now_ns();
    for (struct timer *timer = timers; timer; timer = timer->next) {
        if (timer->due_ns <= now_ns) {
            timer->due_ns = NEVER_NS;
            timer->ring();
        }
    }
}

static bool lookout_open(struct lookout *lookout)
{
    lookout->epoll = epoll_create1(EPOLL_CLOEXEC);
    lookout->slot = fcntl(lookout->epoll, F_DUPFD_CLOEXEC, 0);
    lookout->is_open = true;
    if (lookout->slot < 0 || !loop_add(lookout->epoll, EPOLLIN, &lookout->handler))
        lookout_close(lookout);
    return lookout->is_open;
}

void lookout_close(struct lookout *lookout)
{
    if (!lookout->is_open)
        return;
    close(lookout->slot);
    close(lookout->epoll);
    lookout->is_open = false;
}

bool lookout_set(struct lookout *lookout, int socket, uint32_t events, uint64_t key)
{
    struct epoll_event event = {.events = events, .data.u64 = key};
    if ((!lookout->is_open && !lookout_open(lookout)) || dup3(socket, lookout->slot, O_CLOEXEC) < 0)
        return false;
    int result =
        epoll_ctl(lookout->epoll, events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL, lookout->slot, &event);
    if (result != 0 && errno == ENOENT && events)
        result = epoll_ctl(lookout->epoll, EPOLL_CTL_ADD, lookout->slot, &event);
    dup3(lookout->epoll, lookout->slot, O_CLOEXEC);
    return result == 0;
}

bool lookout_next(struct lookout *lookout, uint64_t *key)
{
    struct epoll_event event;
    if (!lookout->is_open || epoll_wait(lookout->epoll, &event, 1, 0) != 1)
        return false;
    *key = event.data.u64;
    return true;
}
