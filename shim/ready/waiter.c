#include "shim/ready/waiter.h"

#include "core/throttle/route_permit.h"
#include "shim/ready/spin.h"
#include "shim/ready/watch.h"
#include "shim/socket/descriptor.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/state/thread.h"
#include "shim/sys/signals.h"

// Longer than this is for ever, and cannot overflow a deadline.
#define TIMEOUT_MAX_S INT32_MAX

// Past its deadline, epoll is asked this many more times while every answer is parked, because
// other descriptors may be ready behind those.
#define LATE_ROUNDS_MAX 64

static _Atomic bool any_was_refused;

void waiter_note_refusal(struct sock *sock)
{
    sock_set(sock, WAS_REFUSED, true);
    STORE_RELAXED(&any_was_refused, true);
}

bool waiter_takes_refusal(int fd)
{
    struct sock *sock = entry_sock(fdmap_get(&descriptors, fd));
    if (!sock || !sock_is(sock, WAS_REFUSED))
        return false;
    sock_set(sock, WAS_REFUSED, false);
    return descriptor_verify(fd, sock) && route_quota_is_spent(sock_route(sock), DOWN);
}

int64_t timeout_from_ms(int ms)
{
    return ms < 0 ? NEVER_NS : ms * NS_PER_MS;
}

int64_t timeout_from_parts(int64_t seconds, int64_t ns)
{
    if (seconds < 0 || ns < 0 || ns >= NS_PER_S)
        return TIMEOUT_INVALID;
    return seconds >= TIMEOUT_MAX_S ? NEVER_NS : seconds * NS_PER_S + ns;
}

int timeout_to_ms(int64_t timeout_ns)
{
    return timeout_ns == NEVER_NS ? -1 : (int)((timeout_ns + NS_PER_MS - 1) / NS_PER_MS);
}

static int64_t duration_until(int64_t time_ns)
{
    return time_ns == NEVER_NS ? NEVER_NS : max_i64(0, time_ns - clock_now_ns());
}

// Parked sockets come back when a refill step funds them, and any kind of wait may have their epoll
// set nested in it. Does the step if the thread has not, and returns when to look again.
static int64_t tend_parked(void)
{
    struct refiller *refiller = &process.throttle.refiller;
    if (LIKELY(!watches_any_parked()))
        return NEVER_NS;
    int64_t now_ns = clock_now_ns();
    int64_t next_ns = LOAD_RELAXED(&refiller->next_ns);
    if (next_ns <= now_ns - thread_grace_ns()) {
        process_lock();
        next_ns = refiller_step(refiller, now_ns);
        process_unlock();
        thread_ensure();
    }
    return next_ns == NEVER_NS ? NEVER_NS : next_ns + thread_grace_ns();
}

// What has become of signals during a wait that takes several real calls.
struct interruptions {
    uint32_t handled;
    bool blocked;
    uint64_t mask_before;
};

// A handler that ran between two real calls must still end the wait. Where the program gave a mask,
// that is the one to decide, so from here on signals come only inside the real calls.
static bool was_interrupted(const struct waiter *waiter, struct interruptions *seen)
{
    if (waiter->mask && !seen->blocked) {
        seen->blocked = signals_block(&seen->mask_before);
        if (signals_last_was_in(waiter->mask))
            seen->handled = signals_so_far().handled;
    }
    return signals_so_far().handled != seen->handled;
}

// Sleeps for the sockets that the filter has held back, and ends its nap. False on an error.
static bool doze_until(struct waiter *waiter, struct ready_filter *filter,
                       struct interruptions *seen, int64_t wake_ns)
{
    bool failed = !was_interrupted(waiter, seen) && waiter->doze && filter->wake_ns != NEVER_NS &&
                  waiter->doze(waiter, filter, duration_until(wake_ns)) < 0;
    if (filter->nap.flow)
        nap_end(&filter->nap);
    return !failed;
}

static int wait_rounds(struct waiter *waiter, int64_t timeout_ns, struct interruptions *seen)
{
    struct ready_filter filter = {0};
    int64_t deadline_ns = timeout_ns;
    if (timeout_ns != 0 && timeout_ns != NEVER_NS)
        deadline_ns += clock_now_ns();

    for (int late_rounds = 0;; timeout_ns = duration_until(deadline_ns)) {
        int64_t tend_ns = tend_parked();
        bool cut = tend_ns < deadline_ns;
        int found = waiter->ask(waiter, cut ? duration_until(tend_ns) : timeout_ns);
        if (found < 0 || (found == 0 && !cut))
            return found;

        filter.wake_ns = NEVER_NS;
        filter.nap_deadline_ns = found == 1 && waiter->doze ? deadline_ns : 0;
        int ready = found > 0 ? waiter->sift(waiter, &filter, found) : 0;
        ready_filter_end(&filter);
        if (ready > 0)
            return ready;
        if (!filter.nap.flow && duration_until(deadline_ns) == 0 &&
            (waiter->doze || ++late_rounds > LATE_ROUNDS_MAX))
            return 0;
        int64_t wake_ns = min_i64(min_i64(filter.wake_ns, tend_ns), deadline_ns);
        if (!doze_until(waiter, &filter, seen, wake_ns))
            return -1;
        if (was_interrupted(waiter, seen))
            return (int)with_errno(-EINTR);
    }
}

int waiter_run(struct waiter *waiter, int64_t timeout_ns)
{
    struct interruptions seen = {.handled = signals_so_far().handled};
    spin_note_progress();
    if (LOAD_RELAXED(&any_was_refused) && waiter->report_refused) {
        // The kernel looks at the arguments first.
        int refused = waiter->ask(waiter, 0);
        refused = refused < 0 ? refused : waiter->report_refused(waiter);
        if (refused != 0)
            return refused;
    }
    int result = wait_rounds(waiter, timeout_ns, &seen);
    if (seen.blocked)
        signals_restore(seen.mask_before);
    return result;
}
