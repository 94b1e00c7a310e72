#include "shim/transfer/call.h"

#include <pthread.h>

#include "shim/state/lock.h"
#include "shim/sys/inspect.h"
#include "shim/sys/real.h"

#define PAUSE_NS NS_PER_MS

static bool is_blocking(const struct call *call)
{
    return !(call->transfer->flags & MSG_DONTWAIT) && !sock_is(call->sock, IS_NONBLOCKING);
}

void call_begin(struct call *call, const struct transfer *transfer, struct sock *sock)
{
    *call = (struct call){
        .transfer = transfer,
        .sock = sock,
        .flow = &sock->flow[transfer->direction],
        .inode = LOAD_RELAXED(&sock->inode),
        .signals = signals_so_far(),
    };
    call->blocking = is_blocking(call);
}

int call_inspect(struct call *call)
{
    int fd = call->transfer->fd;
    if (call->inspected)
        return 0;
    call->inspected = true;
    enum descriptor_state state = descriptor_check(fd, call->sock, call->inode);
    call->was_closed = state == DESCRIPTOR_CLOSED;
    if (state != DESCRIPTOR_SAME)
        return CALL_MISTAKEN;
    sock_set_status(call->sock, kernel_file_flags(fd));
    call->blocking = is_blocking(call);
    return 0;
}

bool call_may_wait(const struct call *call)
{
    return call->blocking || (call->transfer->traits & PATIENT) ||
           sock_is(call->sock, SOCK_CANNOT_RECALL);
}

static int64_t deadline_ns(struct call *call)
{
    if (call->deadline_ns)
        return call->deadline_ns;
    long timeout[2] = {0, 0};
    socklen_t length = sizeof(timeout);
    int name = call->transfer->direction == UP ? SO_SNDTIMEO_OLD : SO_RCVTIMEO_OLD;
    if (call->blocking)
        KERNEL(SYS_getsockopt, call->transfer->fd, SOL_SOCKET, name, timeout, &length);
    int64_t duration_ns = min_i64(timeout[0], INT32_MAX) * NS_PER_S + (int64_t)timeout[1] * 1000;
    call->deadline_ns = duration_ns > 0 ? clock_now_ns() + duration_ns : NEVER_NS;
    return call->deadline_ns;
}

// The kernel cuts a call short for any handler, but only one that had to wait for its buffer.
// Programs rely on smaller ones being whole, so under SA_RESTART those carry on.
static bool is_interrupted(struct call *call)
{
    struct signal_counts now = signals_so_far();
    if (now.handled == call->signals.handled || !call->blocking)
        return false;
    if (now.interrupting != call->signals.interrupting || deadline_ns(call) != NEVER_NS)
        return true;
    call->signals = now;
    if (call->done == 0)
        return false;
    int name = call->transfer->direction == UP ? SO_SNDBUF : SO_RCVBUF;
    int buffer = kernel_socket_option(call->transfer->fd, name);
    return buffer > 0 && call->transfer->size > (size_t)buffer;
}

int call_check(struct call *call)
{
    // The kernel would finish a call whose descriptor is closed under it. We have only the number,
    // which may already be somebody else's.
    if (descriptor_socket(call->transfer->fd) != call->sock ||
        LOAD_RELAXED(&call->sock->inode) != call->inode)
        return EBADF;
    if (is_interrupted(call))
        return EINTR;
    return deadline_ns(call) != NEVER_NS && clock_now_ns() >= call->deadline_ns ? EAGAIN : 0;
}

// `handled` is the thread's count from before the sleep.
static int wake_up(struct call *call, bool cut_short, uint32_t handled)
{
    if (cut_short && signals_so_far().handled == handled)
        signals_count_unseen();
    // Bytes that were received are not thrown away for a cancellation.
    if (call->done == 0 || call->transfer->direction == UP)
        pthread_testcancel();
    return call_check(call);
}

int call_sleep(struct call *call, _Atomic uint32_t *word, uint32_t expected, int64_t until_ns)
{
    int error = call_check(call);
    if (error)
        return error;
    uint32_t handled = signals_so_far().handled;
    return wake_up(call, futex_sleep(word, expected, min_i64(until_ns, call->deadline_ns)),
                   handled);
}

// It sleeps in a poll of the socket, which also tells of an error or the end of the stream.
int call_nap(struct call *call, struct nap *nap)
{
    uint32_t handled = signals_so_far().handled;
    int error = call_check(call);
    int64_t left_ns = max_i64(min_i64(nap->until_ns, call->deadline_ns) - clock_now_ns(), 0);
    short ending = nap->direction == DOWN ? POLLRDHUP : 0;
    int events = kernel_poll(call->transfer->fd, ending, error ? 0 : left_ns);
    nap_end(nap);
    call->must_queue = events != 0 && events != -EINTR;
    return error ? error : wake_up(call, events == -EINTR, handled);
}

int call_pause(struct call *call)
{
    _Atomic uint32_t nothing = 0;
    int error = call_inspect(call);
    if (error)
        return error;
    call->held_back = !call_may_wait(call);
    return call->held_back ? EAGAIN : call_sleep(call, &nothing, 0, clock_now_ns() + PAUSE_NS);
}

int call_await_readable(struct call *call)
{
    struct pollfd entry = {.fd = call->transfer->fd, .events = POLLIN};
    int error = call_inspect(call);
    while (!error && kernel_poll_now(entry.fd, POLLIN) == 0) {
        if (!call->blocking)
            return EAGAIN;
        int64_t left_ns = max_i64(deadline_ns(call) - clock_now_ns(), 0);
        uint32_t handled = signals_so_far().handled;
        struct timespec left = {(time_t)min_i64(left_ns / NS_PER_S, INT32_MAX), left_ns % NS_PER_S};
        if (REAL(ppoll)(&entry, 1, &left, NULL) < 0 && signals_so_far().handled == handled)
            signals_count_unseen();
        error = call_check(call);
    }
    return error;
}
