#include "cli/relay/udp/losses.h"

#include <errno.h>

#include "cli/relay/trap/blocked_calls.h"
#include "cli/relay/udp/inbox.h"
#include "cli/relay/udp/neighbours.h"
#include "cli/sys/clock.h"

#define GRACE_NS (50 * NS_PER_MS)
#define GRACE_STEP_NS NS_PER_MS

// A flood must not keep the relay from its other work.
#define DROPS_PER_TURN 256

static struct conditions conditions_from(const struct udp_socket *udp, const struct run *run)
{
    return path_conditions(neighbours_path(udp, &run->peer));
}

// Each datagram that the call would take gets one throw, however often the call is served.
static void judge(struct udp_socket *udp, const struct batch *queue, unsigned most)
{
    struct losses *losses = &udp->losses;
    unsigned end = 0;
    for (const struct run *run = queue->runs; run < queue->runs + queue->count; run++) {
        struct path path = neighbours_path(udp, &run->peer);
        struct conditions conditions = path_conditions(path);
        struct trace *trace = path_trace(path, DOWN);
        end = (unsigned)min_u64(end + run->datagrams, most);
        for (; losses->judged < end; losses->judged++) {
            if (conditions_block_way(&conditions, DOWN))
                continue;
            if (trace)
                losses->crossed_ns =
                    trace_take_whole(trace, clock_now_ns(), run->bytes / run->datagrams);
            if (conditions.loss_billionths[DOWN] > 0)
                losses->owed += conditions_lose(
                    &conditions, DOWN, udp_socket_dice(udp, CHANCE_LOSS_DOWN), losses->datagrams++);
        }
    }
}

// A program that was told that its socket is readable may make a call that never times out, and
// would hang if its only datagram vanished. One that has ever waited in the call itself does not
// rely on that.
static bool may_hang(const struct udp_socket *udp, const struct batch *queue, bool waits_for_ever)
{
    return waits_for_ever && queue->datagrams == 1 && !udp->is_looked_at;
}

// Another may come in a moment. If not, the loss stays owed, and falls on the next that is sent.
static int wait_or_spare(struct notification *notification, struct udp_socket *udp)
{
    if (clock_now_ns() < udp->side[DOWN].asked_ns + GRACE_NS)
        return blocked_calls_delay(notification, GRACE_STEP_NS);
    if (!udp->sends)
        udp->losses.owed = 0;
    return 0;
}

// Only the first datagram of a queue can be taken out, so in a batch the first ones stand for those
// that were lost.
int losses_take(struct notification *notification, struct udp_socket *udp, unsigned most,
                bool waits_for_ever)
{
    static struct batch queue;
    struct losses *losses = &udp->losses;
    for (int drops = 0; drops < DROPS_PER_TURN; drops++) {
        int error = inbox_look(notification->socket, most > 1 ? most : 2, true, &queue);
        if (error != 0 || queue.count == 0)
            return -error;
        judge(udp, &queue, most);
        struct conditions first = conditions_from(udp, queue.runs);
        bool is_blocked = conditions_block_way(&first, DOWN);
        if (!is_blocked && (losses->owed == 0 || first.loss_billionths[DOWN] == 0)) {
            int64_t wait_ns = losses->crossed_ns - clock_now_ns();
            return wait_ns > 0 ? blocked_calls_delay(notification, wait_ns) : 0;
        }
        if (may_hang(udp, &queue, waits_for_ever))
            return wait_or_spare(notification, udp);
        losses->owed -= !is_blocked;
        if (recv(notification->socket, NULL, 0, MSG_DONTWAIT) < 0)
            return errno == EAGAIN ? 0 : -errno;
        losses->judged--;
    }
    return blocked_calls_delay(notification, 0);
}
