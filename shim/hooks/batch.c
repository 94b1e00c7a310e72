// sendmmsg and recvmmsg. A batch whose tokens are all at hand stays one call; any other goes a
// message at a time.
#include <errno.h>
#include <limits.h>

#include "shim/hooks/message.h"
#include "shim/ready/waiter.h"
#include "shim/sys/clock.h"
#include "shim/sys/real.h"
#include "shim/sys/vector.h"

struct batch {
    int fd;
    enum direction direction;
    void *timeout; // a timespec of the hook's kind, or NULL
    int64_t (*get_timeout)(const void *timeout);
    void (*set_timeout)(void *timeout, int64_t left_ns);
    int (*real)(const struct batch *batch, struct mmsghdr *messages, unsigned count, int flags);
};

static ssize_t real_single(const struct message_call *call, struct msghdr *message, int flags)
{
    const struct batch *batch = call->context;
    struct mmsghdr single = {.msg_hdr = *message};
    int result = batch->real(batch, &single, 1, flags);
    if (result <= 0)
        return result;
    if (batch->direction == DOWN)
        *message = single.msg_hdr;
    return single.msg_len;
}

// NEVER_NS also for a timeout that the kernel will refuse.
static int64_t deadline_of(const struct batch *batch)
{
    int64_t timeout_ns = may_read(batch->timeout) ? batch->get_timeout(batch->timeout) : NEVER_NS;
    int64_t deadline_ns;
    if (timeout_ns == TIMEOUT_INVALID || timeout_ns == NEVER_NS ||
        __builtin_add_overflow(clock_now_ns(), timeout_ns, &deadline_ns))
        return NEVER_NS;
    return deadline_ns;
}

// After each message the kernel writes back the time that is left, but knows only of its own waits.
static bool count_down(const struct batch *batch, int64_t deadline_ns)
{
    if (deadline_ns == NEVER_NS)
        return true;
    int64_t left_ns = max_i64(deadline_ns - clock_now_ns(), 0);
    batch->set_timeout(batch->timeout, left_ns);
    return left_ns > 0;
}

static int one_by_one(struct batch *batch, struct mmsghdr *messages, unsigned count, int flags)
{
    int saved_errno = errno;
    int64_t deadline_ns = deadline_of(batch);
    unsigned done = 0;
    while (done < count) {
        struct message_call call = {
            {.fd = batch->fd, .flags = flags, .direction = batch->direction},
            .real = real_single,
            .context = batch};
        ssize_t result = message_run(&call, &messages[done].msg_hdr);
        if (result < 0 && done == 0)
            return -1;
        if (result < 0) {
            struct sock *sock = descriptor_socket(batch->fd);
            if (sock && batch->direction == DOWN)
                sock_defer_error(sock, errno);
            break;
        }
        messages[done++].msg_len = (unsigned)result;
        if (batch->direction == UP ? (size_t)result < call.transfer.size
                                   : !count_down(batch, deadline_ns))
            break;
        if (batch->direction == DOWN && (flags & MSG_WAITFORONE))
            flags |= MSG_DONTWAIT;
    }
    errno = saved_errno;
    return (int)done;
}

// False if the kernel will refuse a message.
static bool measure(const struct mmsghdr *messages, unsigned count, uint64_t *total)
{
    *total = 0;
    for (unsigned i = 0; i < count; i++) {
        size_t size;
        const struct msghdr *message = &messages[i].msg_hdr;
        if (!vector_measure(message->msg_iov, message->msg_iovlen, &size) ||
            __builtin_add_overflow(*total, size, total))
            return false;
    }
    return true;
}

static int run(struct batch *batch, struct mmsghdr *messages, unsigned count, int flags)
{
    if (!transfer_is_wanted(batch->fd, FOR_SOCKETS_ONLY) || !may_read(messages) || count == 0) {
        int result = batch->real(batch, messages, count, flags);
        for (int i = 0; i < result; i++)
            message_note_descriptors(&messages[i].msg_hdr, batch->direction);
        return result;
    }
    count = batch->direction == UP ? min_u64(count, IOV_MAX) : count;
    struct sock *sock = descriptor_socket(batch->fd);
    struct limiter *limiter = sock ? transfer_shortcut(sock, batch->direction) : NULL;
    struct permit permit;
    uint64_t size;
    if (!limiter || (flags & UNUSUAL_FLAGS) || !measure(messages, count, &size) ||
        !flow_try_borrow(&sock->flow[batch->direction], limiter, size, &permit))
        return one_by_one(batch, messages, count, flags);

    uint32_t inode = bypass_before(sock, batch->direction, (size_t)size);
    int result = batch->real(batch, messages, count, flags);
    size_t bytes = 0;
    for (int i = 0; i < result; i++)
        bytes += messages[i].msg_len;
    bypass_after(sock, batch->direction, (size_t)size, inode, (ssize_t)bytes);
    route_settle(sock_route(sock), batch->direction, &permit, bytes);
    return result;
}

static int real_sendmmsg(const struct batch *batch, struct mmsghdr *messages, unsigned count,
                         int flags)
{
    return REAL(sendmmsg)(batch->fd, messages, count, flags);
}

HOOK int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, mmsg_flags flags)
{
    struct batch batch = {.fd = fd, .direction = UP, .real = real_sendmmsg};
    return run(&batch, messages, count, (int)flags);
}

static int64_t get_timeout(const void *timeout)
{
    return TIMEOUT_FROM_TIMESPEC((const struct timespec *)timeout);
}

static void set_timeout(void *timeout, int64_t left_ns)
{
    *(struct timespec *)timeout =
        (struct timespec){.tv_sec = left_ns / NS_PER_S, .tv_nsec = left_ns % NS_PER_S};
}

static int real_recvmmsg(const struct batch *batch, struct mmsghdr *messages, unsigned count,
                         int flags)
{
    return REAL(recvmmsg)(batch->fd, messages, count, flags, batch->timeout);
}

HOOK int recvmmsg(int fd, struct mmsghdr *messages, unsigned count, mmsg_flags flags,
                  struct timespec *timeout)
{
    struct batch batch = {fd, DOWN, timeout, get_timeout, set_timeout, real_recvmmsg};
    return run(&batch, messages, count, (int)flags);
}

#if HAVE_TIME64
static int real_sendmmsg64(const struct batch *batch, struct mmsghdr *messages, unsigned count,
                           int flags)
{
    return REAL(__sendmmsg64)(batch->fd, messages, count, flags);
}

HOOK int __sendmmsg64(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    struct batch batch = {.fd = fd, .direction = UP, .real = real_sendmmsg64};
    return run(&batch, messages, count, flags);
}

static int64_t get_timeout64(const void *timeout)
{
    return TIMEOUT_FROM_TIMESPEC((const struct timespec64 *)timeout);
}

static void set_timeout64(void *timeout, int64_t left_ns)
{
    *(struct timespec64 *)timeout =
        (struct timespec64){.tv_sec = left_ns / NS_PER_S, .tv_nsec = left_ns % NS_PER_S};
}

static int real_recvmmsg64(const struct batch *batch, struct mmsghdr *messages, unsigned count,
                           int flags)
{
    return REAL(__recvmmsg64)(batch->fd, messages, count, flags, batch->timeout);
}

HOOK int __recvmmsg64(int fd, struct mmsghdr *messages, unsigned count, int flags,
                      struct timespec64 *timeout)
{
    struct batch batch = {fd, DOWN, timeout, get_timeout64, set_timeout64, real_recvmmsg64};
    return run(&batch, messages, count, flags);
}
#endif
