// The epoll calls.
#include "shim/hooks/syscall.h"
#include "shim/ready/waiter.h"
#include "shim/ready/watch.h"
#include "shim/socket/descriptor.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/sys/real.h"

static bool is_limiting(void)
{
    if (!LIKELY(process_has_started()))
        process_start();
    return process_is_limiting();
}

static int created(int epfd)
{
    if (epfd < 0 || !is_limiting() || process_is_vfork_child())
        return epfd;
    descriptor_forget(epfd);
    process_lock();
    epoll_set_create(epfd);
    process_unlock();
    return epfd;
}

HOOK int epoll_create(int size)
{
    return created(REAL(epoll_create)(size));
}

HOOK int epoll_create1(int flags)
{
    return created(REAL(epoll_create1)(flags));
}

// Locked. The kernel has just accepted `epfd` as a set.
static struct epoll_set *find_or_import(int epfd)
{
    struct epoll_set *set = epoll_set_of(epfd);
    return set || process_is_vfork_child() ? set : epoll_set_import(epfd);
}

// The lock is held across the real call, so that a wait in another thread finds the watch.
static int control_locked(int epfd, int operation, int fd, struct epoll_event *event)
{
    __typeof__(&epoll_ctl) real = REAL(epoll_ctl);
    struct sock *sock = operation == EPOLL_CTL_ADD ? descriptor_socket(fd) : NULL;
    if (sock)
        descriptor_verify(fd, sock);
    process_lock();
    int result = real(epfd, operation, fd, event);
    struct epoll_set *set = result == 0 ? find_or_import(epfd) : NULL;
    if (set && operation == EPOLL_CTL_DEL)
        watch_delete(set, fd);
    else if (set)
        watch_record(set, fd, event);
    process_unlock();
    return result;
}

HOOK int epoll_ctl(int epfd, int operation, int fd, struct epoll_event *event)
{
    if (!is_limiting())
        return REAL(epoll_ctl)(epfd, operation, fd, event);
    struct watch_change change;
    if (!watch_begin_change(&change, epoll_set_of(epfd), operation, fd, event))
        return control_locked(epfd, operation, fd, event);
    int result = REAL(epoll_ctl)(epfd, operation, fd, event);
    watch_end_change(&change, result == 0);
    return result;
}

struct epoll_call {
    struct waiter waiter;
    int epfd;
    struct epoll_event *events;
    int room;
};

static int sift(struct waiter *waiter, struct ready_filter *filter, int ready)
{
    struct epoll_call *call = (struct epoll_call *)waiter;
    struct epoll_set *set = epoll_set_of(call->epfd);
    if (!set) {
        ready_filter_lock(filter);
        set = find_or_import(call->epfd);
    }
    int left = 0;
    for (int i = 0; i < ready; i++) {
        struct epoll_event event = call->events[i];
        if (!set || watch_sift(set, filter, &event))
            call->events[left++] = event;
    }
    return left;
}

static int run(int epfd, struct epoll_event *events, int room, int64_t timeout_ns,
               const sigset_t *mask, int (*ask)(struct waiter *, int64_t))
{
    struct epoll_call call = {{ask, sift, NULL, NULL, mask}, epfd, events, room};
    return waiter_run(&call.waiter, timeout_ns);
}

static int ask_wait(struct waiter *waiter, int64_t timeout_ns)
{
    struct epoll_call *call = (struct epoll_call *)waiter;
    return REAL(epoll_wait)(call->epfd, call->events, call->room, timeout_to_ms(timeout_ns));
}

HOOK int epoll_wait(int epfd, struct epoll_event *events, int room, int timeout_ms)
{
    if (!process_is_limiting())
        return REAL(epoll_wait)(epfd, events, room, timeout_ms);
    return run(epfd, events, room, timeout_from_ms(timeout_ms), NULL, ask_wait);
}

static int ask_pwait(struct waiter *waiter, int64_t timeout_ns)
{
    struct epoll_call *call = (struct epoll_call *)waiter;
    return REAL(epoll_pwait)(call->epfd, call->events, call->room, timeout_to_ms(timeout_ns),
                             call->waiter.mask);
}

HOOK int epoll_pwait(int epfd, struct epoll_event *events, int room, int timeout_ms,
                     const sigset_t *mask)
{
    if (!process_is_limiting())
        return REAL(epoll_pwait)(epfd, events, room, timeout_ms, mask);
    return run(epfd, events, room, timeout_from_ms(timeout_ms), mask, ask_pwait);
}

static int real_unwrapped(int epfd, struct epoll_event *events, int room, const int64_t *timeout,
                          const sigset_t *mask)
{
    return (int)REAL(syscall)(SYS_epoll_pwait2, epfd, events, room, timeout, mask,
                              (size_t)KERNEL_MASK_BYTES);
}

static int ask_unwrapped(struct waiter *waiter, int64_t timeout_ns)
{
    struct epoll_call *call = (struct epoll_call *)waiter;
    int64_t timeout[] = {timeout_ns / NS_PER_S, timeout_ns % NS_PER_S};
    return real_unwrapped(call->epfd, call->events, call->room,
                          timeout_ns == NEVER_NS ? NULL : timeout, call->waiter.mask);
}

int epoll_pwait2_unwrapped(int epfd, struct epoll_event *events, int room, const int64_t *timeout,
                           const sigset_t *mask)
{
    // In a 32-bit program, the upper half of the nanoseconds is padding.
    int64_t timeout_ns = timeout ? timeout_from_parts(timeout[0], (long)timeout[1]) : NEVER_NS;
    if (!process_is_limiting() || timeout_ns == TIMEOUT_INVALID)
        return real_unwrapped(epfd, events, room, timeout, mask);
    return run(epfd, events, room, timeout_ns, mask, ask_unwrapped);
}

#if GLIBC_MINOR >= 35
static int ask_pwait2(struct waiter *waiter, int64_t timeout_ns)
{
    struct epoll_call *call = (struct epoll_call *)waiter;
    return REAL(epoll_pwait2)(call->epfd, call->events, call->room,
                              TIMEOUT_TO_TIMESPEC(struct timespec, timeout_ns), call->waiter.mask);
}

HOOK int epoll_pwait2(int epfd, struct epoll_event *events, int room,
                      const struct timespec *timeout, const sigset_t *mask)
{
    int64_t timeout_ns = TIMEOUT_FROM_TIMESPEC(timeout);
    if (!process_is_limiting() || timeout_ns == TIMEOUT_INVALID)
        return REAL(epoll_pwait2)(epfd, events, room, timeout, mask);
    return run(epfd, events, room, timeout_ns, mask, ask_pwait2);
}
#endif

#if GLIBC_MINOR >= 35 && HAVE_TIME64
static int ask_pwait2_time64(struct waiter *waiter, int64_t timeout_ns)
{
    struct epoll_call *call = (struct epoll_call *)waiter;
    return REAL(__epoll_pwait2_time64)(call->epfd, call->events, call->room,
                                       TIMEOUT_TO_TIMESPEC(struct timespec64, timeout_ns),
                                       call->waiter.mask);
}

HOOK int __epoll_pwait2_time64(int epfd, struct epoll_event *events, int room,
                               const struct timespec64 *timeout, const sigset_t *mask)
{
    int64_t timeout_ns = TIMEOUT_FROM_TIMESPEC(timeout);
    if (!process_is_limiting() || timeout_ns == TIMEOUT_INVALID)
        return REAL(__epoll_pwait2_time64)(epfd, events, room, timeout, mask);
    return run(epfd, events, room, timeout_ns, mask, ask_pwait2_time64);
}
#endif
