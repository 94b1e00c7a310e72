#include "cli/relay/trap/blocked_calls.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

#include "cli/relay/loop/loop.h"
#include "cli/sys/clock.h"
#include "core/base/base.h"

#define SWEEP_MIN_CALLS 64

struct blocked_call {
    struct notification notification;
    int64_t retry_ns; // when it is served again without a wake
    int timeout_error;
    struct blocked_call *prev, *next;
};

static void serve_those_due(void);

static struct blocked_call *waiting;
static size_t blocked_count;
static size_t sweep_count = SWEEP_MIN_CALLS;
static struct timer timer = {.ring = serve_those_due};
static int (*serve_again)(struct notification *notification);

void blocked_calls_open(int (*serve)(struct notification *notification))
{
    serve_again = serve;
}

static struct notification take_out(struct blocked_call *blocked)
{
    struct notification notification = blocked->notification;
    DL_DELETE(waiting, blocked);
    blocked_count--;
    free(blocked);
    return notification;
}

// The kernel sends no word when a call is withdrawn.
static void sweep(void)
{
    struct blocked_call *blocked;
    struct blocked_call *next;
    DL_FOREACH_SAFE (waiting, blocked, next) {
        if (!notification_is_waiting(&blocked->notification))
            take_out(blocked);
    }
    sweep_count = 2 * blocked_count + SWEEP_MIN_CALLS;
}

// A thread has one call at a time, so an earlier one was withdrawn by a signal. True if that was
// the same call with a timeout, which the kernel would not have restarted.
static bool forget_earlier_call(const struct notification *notification)
{
    struct blocked_call *blocked;
    DL_SEARCH_SCALAR(waiting, blocked, notification.thread, notification->thread);
    if (!blocked)
        return false;
    struct notification earlier = take_out(blocked);
    return earlier.cookie == notification->cookie && earlier.deadline_ns != NEVER_NS;
}

static int keep(struct notification *notification, int64_t retry_ns, int timeout_error)
{
    struct blocked_call *blocked = malloc(sizeof *blocked);
    if (!blocked)
        return -ENOMEM;
    if (blocked_count >= sweep_count)
        sweep();
    notification_release(notification);
    *blocked = (struct blocked_call){
        .notification = *notification, .retry_ns = retry_ns, .timeout_error = timeout_error};
    DL_APPEND(waiting, blocked);
    blocked_count++;
    timer_set(&timer, min_i64(notification->deadline_ns, retry_ns));
    return CALL_IS_BLOCKED;
}

int blocked_calls_add(struct notification *notification, int timeout_option, int timeout_error)
{
    if (notification->deadline_ns == 0) {
        if (forget_earlier_call(notification))
            return -EINTR;
        notification->deadline_ns = socket_deadline_ns(notification->socket, timeout_option);
    }
    return keep(notification, NEVER_NS, timeout_error);
}

int blocked_calls_delay(struct notification *notification, int64_t delay_ns)
{
    if (notification->deadline_ns == 0) {
        forget_earlier_call(notification);
        notification->deadline_ns = NEVER_NS;
    }
    return keep(notification, clock_now_ns() + delay_ns, EAGAIN);
}

void blocked_calls_wake(uint64_t cookie)
{
    for (;;) {
        struct blocked_call *blocked;
        DL_SEARCH_SCALAR(waiting, blocked, notification.cookie, cookie);
        if (!blocked)
            return;
        struct notification notification = take_out(blocked);
        if (serve_again(&notification) == CALL_IS_BLOCKED)
            return;
    }
}

// Those that are blocked again go to the end.
void blocked_calls_wake_all(uint64_t cookie)
{
    struct blocked_call *blocked;
    size_t count = 0;
    DL_FOREACH (waiting, blocked)
        count += blocked->notification.cookie == cookie;
    while (count-- > 0) {
        DL_SEARCH_SCALAR(waiting, blocked, notification.cookie, cookie);
        if (!blocked)
            return;
        struct notification notification = take_out(blocked);
        serve_again(&notification);
    }
}

static struct blocked_call *first_due(int64_t now_ns)
{
    struct blocked_call *blocked;
    DL_FOREACH (waiting, blocked) {
        int64_t due_ns = min_i64(blocked->notification.deadline_ns, blocked->retry_ns);
        if (due_ns <= now_ns)
            return blocked;
        timer_set(&timer, due_ns);
    }
    return NULL;
}

// Serving one call can change the list, so each search starts afresh.
static void serve_those_due(void)
{
    int64_t now_ns = clock_now_ns();
    for (struct blocked_call *blocked; (blocked = first_due(now_ns));) {
        int timeout_error = blocked->timeout_error;
        struct notification notification = take_out(blocked);
        if (notification.deadline_ns <= now_ns)
            notification_answer(&notification, -timeout_error);
        else
            serve_again(&notification);
    }
}
