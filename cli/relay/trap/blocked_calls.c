#include "cli/relay/trap/blocked_calls.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

#include "cli/clock.h"
#include "cli/relay/loop/loop.h"
#include "core/base/base.h"

#define SWEEP_MIN_CALLS 64

struct parked {
    struct notification notification;
    int64_t retry_ns; // when it is served again without a wake
    int timeout_error;
    struct parked *prev, *next;
};

static void serve_those_due(void);

static struct parked *lot;
static size_t parked_count;
static size_t sweep_count = SWEEP_MIN_CALLS;
static struct timer timer = {.ring = serve_those_due};
static int (*serve_again)(struct notification *notification);

void parking_open(int (*serve)(struct notification *notification))
{
    serve_again = serve;
}

static struct notification unpark(struct parked *parked)
{
    struct notification notification = parked->notification;
    DL_DELETE(lot, parked);
    parked_count--;
    free(parked);
    return notification;
}

// The kernel sends no word when a call is withdrawn.
static void sweep(void)
{
    struct parked *parked;
    struct parked *next;
    DL_FOREACH_SAFE (lot, parked, next) {
        if (!notification_is_waiting(&parked->notification))
            unpark(parked);
    }
    sweep_count = 2 * parked_count + SWEEP_MIN_CALLS;
}

// A thread has one call at a time, so an earlier one was withdrawn by a signal. True if that was
// the same call with a timeout, which the kernel would not have restarted.
static bool forget_earlier_call(const struct notification *notification)
{
    struct parked *parked;
    DL_SEARCH_SCALAR(lot, parked, notification.thread, notification->thread);
    if (!parked)
        return false;
    struct notification earlier = unpark(parked);
    return earlier.cookie == notification->cookie && earlier.deadline_ns != NEVER_NS;
}

static int park(struct notification *notification, int64_t retry_ns, int timeout_error)
{
    struct parked *parked = malloc(sizeof *parked);
    if (!parked)
        return -ENOMEM;
    if (parked_count >= sweep_count)
        sweep();
    notification_release(notification);
    *parked = (struct parked){
        .notification = *notification, .retry_ns = retry_ns, .timeout_error = timeout_error};
    DL_APPEND(lot, parked);
    parked_count++;
    timer_set(&timer, min_i64(notification->deadline_ns, retry_ns));
    return CALL_IS_PARKED;
}

int parking_add(struct notification *notification, int timeout_option, int timeout_error)
{
    if (notification->deadline_ns == 0) {
        if (forget_earlier_call(notification))
            return -EINTR;
        notification->deadline_ns = socket_deadline_ns(notification->socket, timeout_option);
    }
    return park(notification, NEVER_NS, timeout_error);
}

int parking_delay(struct notification *notification, int64_t delay_ns)
{
    if (notification->deadline_ns == 0) {
        forget_earlier_call(notification);
        notification->deadline_ns = NEVER_NS;
    }
    return park(notification, clock_now_ns() + delay_ns, EAGAIN);
}

void parking_wake(uint64_t cookie)
{
    for (;;) {
        struct parked *parked;
        DL_SEARCH_SCALAR(lot, parked, notification.cookie, cookie);
        if (!parked)
            return;
        struct notification notification = unpark(parked);
        if (serve_again(&notification) == CALL_IS_PARKED)
            return;
    }
}

// Those that are parked again go to the end.
void parking_wake_all(uint64_t cookie)
{
    struct parked *parked;
    size_t count = 0;
    DL_FOREACH (lot, parked)
        count += parked->notification.cookie == cookie;
    while (count-- > 0) {
        DL_SEARCH_SCALAR(lot, parked, notification.cookie, cookie);
        if (!parked)
            return;
        struct notification notification = unpark(parked);
        serve_again(&notification);
    }
}

static struct parked *first_due(int64_t now_ns)
{
    struct parked *parked;
    DL_FOREACH (lot, parked) {
        int64_t due_ns = min_i64(parked->notification.deadline_ns, parked->retry_ns);
        if (due_ns <= now_ns)
            return parked;
        timer_set(&timer, due_ns);
    }
    return NULL;
}

// Serving one call can change the lot, so each search starts afresh.
static void serve_those_due(void)
{
    int64_t now_ns = clock_now_ns();
    for (struct parked *parked; (parked = first_due(now_ns));) {
        int timeout_error = parked->timeout_error;
        struct notification notification = unpark(parked);
        if (notification.deadline_ns <= now_ns)
            notification_answer(&notification, -timeout_error);
        else
            serve_again(&notification);
    }
}
