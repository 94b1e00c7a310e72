// poll and ppoll.
#include "core/base/arena.h"
#include "shim/ready/waiter.h"
#include "shim/socket/descriptor.h"
#include "shim/state/process.h"
#include "shim/sys/real.h"

#define ENTRIES_ON_STACK 256

struct poll_call {
    struct waiter waiter;
    struct pollfd *fds;
    nfds_t count;
    int (*real)(const struct poll_call *call, struct pollfd *fds, nfds_t count, int64_t timeout_ns);
};

static int ask(struct waiter *waiter, int64_t timeout_ns)
{
    struct poll_call *call = (struct poll_call *)waiter;
    return call->real(call, call->fds, call->count, timeout_ns);
}

static int sift(struct waiter *waiter, struct ready_filter *filter, int ready)
{
    struct poll_call *call = (struct poll_call *)waiter;
    int left = 0;
    for (struct pollfd *entry = call->fds; ready > 0 && entry < call->fds + call->count; entry++) {
        if (entry->revents == 0)
            continue;
        ready--;
        entry->revents = (short)ready_filter_descriptor(filter, entry->fd, (uint16_t)entry->events,
                                                        (uint16_t)entry->revents);
        left += entry->revents != 0;
    }
    return left;
}

// A hang-up cannot be masked, so a socket whose hang-up is held back is left out altogether.
static struct pollfd without_waiting(const struct ready_filter *filter, struct pollfd entry)
{
    unsigned waiting = ready_filter_waiting(filter, entry.fd);
    const struct sock *sock = waiting ? descriptor_socket(entry.fd) : NULL;
    if (sock && (waiting & 1U << DOWN) && (entry.events & EVENTS_IN) &&
        sock_is(sock, HAS_HELD_HANGUP))
        entry.fd = -1;
    entry.events = (short)(entry.events & ~ready_filter_events_of(waiting));
    return entry;
}

// It works on a copy, which no other thread sees and no siglongjmp leaves half changed.
static int doze(struct waiter *waiter, struct ready_filter *filter, int64_t timeout_ns)
{
    struct poll_call *call = (struct poll_call *)waiter;
    struct pollfd on_stack[ENTRIES_ON_STACK];
    size_t size = call->count * sizeof(*on_stack);
    struct pollfd *copy = size <= sizeof(on_stack) ? on_stack : arena_map(size);
    if (!copy)
        return call->real(call, NULL, 0, timeout_ns);
    for (nfds_t i = 0; i < call->count; i++)
        copy[i] = without_waiting(filter, call->fds[i]);
    int result = call->real(call, copy, call->count, timeout_ns);
    if (copy != on_stack)
        arena_unmap(copy, size);
    return result;
}

static int report_refused(struct waiter *waiter)
{
    struct poll_call *call = (struct poll_call *)waiter;
    int count = 0;
    for (struct pollfd *entry = call->fds; entry < call->fds + call->count; entry++) {
        entry->revents = (entry->events & POLLIN) && waiter_takes_refusal(entry->fd) ? POLLIN : 0;
        count += entry->revents != 0;
    }
    return count;
}

static int run(struct pollfd *fds, nfds_t count, int64_t timeout_ns, const sigset_t *mask,
               int (*real)(const struct poll_call *, struct pollfd *, nfds_t, int64_t))
{
    struct poll_call call = {{ask, sift, doze, report_refused, mask}, fds, count, real};
    return waiter_run(&call.waiter, timeout_ns);
}

static int real_poll(const struct poll_call *call, struct pollfd *fds, nfds_t count,
                     int64_t timeout_ns)
{
    (void)call;
    return REAL(poll)(fds, count, timeout_to_ms(timeout_ns));
}

HOOK int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    if (!process_is_limiting())
        return REAL(poll)(fds, count, timeout_ms);
    return run(fds, count, timeout_from_ms(timeout_ms), NULL, real_poll);
}
#ifdef __GLIBC__
HOOK_ALIAS(__poll, poll);
#endif

static int real_ppoll(const struct poll_call *call, struct pollfd *fds, nfds_t count,
                      int64_t timeout_ns)
{
    return REAL(ppoll)(fds, count, TIMEOUT_TO_TIMESPEC(struct timespec, timeout_ns),
                       call->waiter.mask);
}

HOOK int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
               const sigset_t *mask)
{
    int64_t timeout_ns = TIMEOUT_FROM_TIMESPEC(timeout);
    if (!process_is_limiting() || timeout_ns == TIMEOUT_INVALID)
        return REAL(ppoll)(fds, count, timeout, mask);
    return run(fds, count, timeout_ns, mask, real_ppoll);
}

#if HAVE_TIME64
static int real_ppoll64(const struct poll_call *call, struct pollfd *fds, nfds_t count,
                        int64_t timeout_ns)
{
    return REAL(__ppoll64)(fds, count, TIMEOUT_TO_TIMESPEC(struct timespec64, timeout_ns),
                           call->waiter.mask);
}

HOOK int __ppoll64(struct pollfd *fds, nfds_t count, const struct timespec64 *timeout,
                   const sigset_t *mask)
{
    int64_t timeout_ns = TIMEOUT_FROM_TIMESPEC(timeout);
    if (!process_is_limiting() || timeout_ns == TIMEOUT_INVALID)
        return REAL(__ppoll64)(fds, count, timeout, mask);
    return run(fds, count, timeout_ns, mask, real_ppoll64);
}
#endif
