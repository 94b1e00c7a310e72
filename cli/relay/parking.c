#include "cli/relay/parking.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

#include "cli/clock.h"
#include "cli/relay/loop.h"
#include "cli/relay/process.h"
#include "core/base/base.h"

// The kernel's own code for "run the handler, then restart or give EINTR as SA_RESTART says". It
// would reach the program as it is, were no signal pending.
#define ERESTARTSYS 512

#define LOOK_MIN_NS (5 * NS_PER_MS)
#define LOOK_MAX_NS (50 * NS_PER_MS)
#define LOOK_NS_PER_CALL (NS_PER_MS / 2) // keeps the cost in bounds when hundreds wait

struct parked {
    struct notification notification;
    int64_t since_ns;
    int timeout_error;
    struct parked *prev, *next;
};

static void look_in_on_all(void);

static struct parked *lot;
static struct timer timer = {.ring = look_in_on_all};
static int (*serve_again)(struct notification *notification);

void parking_open(int (*serve)(struct notification *notification))
{
    serve_again = serve;
}

int parking_add(struct notification *notification, int timeout_option, int timeout_error)
{
    struct parked *parked = malloc(sizeof *parked);
    if (!parked)
        return -ENOMEM;
    if (notification->deadline_ns == 0)
        notification->deadline_ns = socket_deadline_ns(notification->socket, timeout_option);
    notification_release(notification);
    *parked = (struct parked){
        .notification = *notification, .since_ns = clock_now_ns(), .timeout_error = timeout_error};
    DL_APPEND(lot, parked);
    timer_set(&timer, min_i64(notification->deadline_ns, parked->since_ns + LOOK_MIN_NS));
    return CALL_IS_PARKED;
}

static struct notification unpark(struct parked *parked)
{
    struct notification notification = parked->notification;
    DL_DELETE(lot, parked);
    free(parked);
    return notification;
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

// A waiting thread sleeps interruptibly. A signal wakes it, and since the relay has its call, it
// goes back to sleep for fatal signals only, which shows as state D. The kernel sends no word.
static int verdict_on(const struct parked *parked, int64_t now_ns)
{
    const struct notification *notification = &parked->notification;
    if (process_state(notification->thread) == 'D')
        return notification->deadline_ns == NEVER_NS ? -ERESTARTSYS : -EINTR;
    if (!notification_is_waiting(notification))
        return -ESRCH;
    return now_ns >= notification->deadline_ns ? -parked->timeout_error : CALL_IS_PARKED;
}

static void look_in_on_all(void)
{
    int64_t now_ns = clock_now_ns();
    int64_t pause_ns = LOOK_MAX_NS;
    int64_t count = 0;
    struct parked *parked;
    struct parked *next;

    DL_FOREACH_SAFE (lot, parked, next) {
        int verdict = verdict_on(parked, now_ns);
        if (verdict != CALL_IS_PARKED) {
            struct notification notification = unpark(parked);
            notification_answer(&notification, verdict);
            continue;
        }
        count++;
        pause_ns = min_i64(pause_ns, (now_ns - parked->since_ns) / 4);
        timer_set(&timer, parked->notification.deadline_ns);
    }
    if (count > 0)
        timer_set(&timer, now_ns + max_i64(pause_ns, LOOK_MIN_NS) + count * LOOK_NS_PER_CALL);
}
