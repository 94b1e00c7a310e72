#include "cli/traffic/traffic.h"

#include <errno.h>
#include <poll.h>

#include "cli/sys/clock.h"
#include "cli/traffic/connections.h"
#include "core/base/base.h"
#include "core/base/errno_text.h"

#define TCP_HEADER_BYTES 52 // with IP's, and timestamps
#define UDP_HEADER_BYTES 28
// Looks take no more than one part in this many of a core, beyond those for a measurement.
#define LOOK_PARTS 200
#define LOOK_GAP_NS (20 * NS_PER_MS)
#define LONGEST_GAP_NS NS_PER_S
#define WORTH_A_LOOK_BYTES 4096
// Ends are read in batches, since a busy server has thousands in a second.
#define ENDS_GAP_MS 20

struct reading {
    int64_t time_ns;
    struct link_counts links;
    struct connection_totals tcp;
};

static int ends = -1;
static struct reading measured;
static struct consumer other;
static int64_t looked_ns, look_cost_ns;
static uint64_t missed_at_look;

static uint64_t missed_bytes(void)
{
    return connections_totals()->missed[UP] + connections_totals()->missed[DOWN];
}

static bool look(void)
{
    int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    tcp_each_ended(ends, connections_note_end);
    looked_ns = clock_now_ns();
    bool has_looked = connections_look();
    look_cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    missed_at_look = missed_bytes();
    return has_looked;
}

bool traffic_begin(struct text *why)
{
    ends = tcp_watch_ends();
    measured.links = links_count();
    if (look()) {
        measured.time_ns = looked_ns;
        measured.tcp = *connections_totals();
        return true;
    }
    text_add(why, "the kernel does not list its TCP sockets (CONFIG_INET_DIAG): ");
    text_add_error(why, errno);
    return false;
}

// While connections come and go unseen, it looks as often as it can afford to, to learn whose
// they are. Otherwise it looks only so that their owners are still there to be found.
static int64_t next_look_ns(void)
{
    int64_t gap_ns = max_i64(LOOK_PARTS * look_cost_ns, LOOK_GAP_NS);
    bool is_missing = missed_bytes() - missed_at_look >= WORTH_A_LOOK_BYTES;
    return looked_ns + (is_missing ? gap_ns : max_i64(gap_ns, LONGEST_GAP_NS + LOOK_GAP_NS));
}

int traffic_wait(int fd, int64_t deadline_ns)
{
    struct pollfd sources[] = {{fd, POLLIN, 0}, {ends, POLLIN, 0}};
    for (int64_t now_ns; sources[0].revents == 0 && (now_ns = clock_now_ns()) < deadline_ns;) {
        if (now_ns >= next_look_ns())
            look();
        int wait_ms =
            (int)(max_i64(min_i64(deadline_ns, next_look_ns()) - now_ns, 0) / NS_PER_MS) + 1;
        if (poll(sources, COUNT_OF(sources), wait_ms) < 0)
            break;
        if (sources[1].revents != 0) {
            tcp_each_ended(ends, connections_note_end);
            poll(sources, 1, (int)min_i64(wait_ms, ENDS_GAP_MS));
        }
    }
    return sources[0].revents;
}

static void measure(struct consumer *consumer, int64_t elapsed_ns)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t bytes = consumer->bytes[direction] - consumer->measured[direction];
        consumer->rate[direction] =
            (uint64_t)((double)bytes * (double)NS_PER_S / (double)max_i64(elapsed_ns, 1) + 0.5);
        consumer->measured[direction] = consumer->bytes[direction];
        if (bytes > 0)
            consumer->busy_ns = looked_ns;
    }
}

// The payload that the interfaces carried beyond the consumers'. A packet there may be many
// segments, which share one header.
static uint64_t rest_between(const struct reading *then, const struct reading *now, int direction)
{
    int64_t bytes = (int64_t)(now->links.bytes[direction] - then->links.bytes[direction]);
    int64_t packets =
        max_i64((int64_t)(now->links.packets[direction] - then->links.packets[direction]), 0);
    int64_t of_tcp =
        min_i64(packets, (int64_t)(now->tcp.segments[direction] - then->tcp.segments[direction]));
    bytes -= of_tcp * TCP_HEADER_BYTES + (packets - of_tcp) * UDP_HEADER_BYTES;
    bytes -= (int64_t)(now->tcp.assigned[direction] - then->tcp.assigned[direction]);
    return (uint64_t)max_i64(bytes, 0);
}

void traffic_measure(void)
{
    struct reading now = {.links = links_count()};
    look();
    now.time_ns = looked_ns;
    now.tcp = *connections_totals();
    for (struct consumer *consumer = consumers_first(); consumer; consumer = consumer->hh.next) {
        measure(consumer, now.time_ns - measured.time_ns);
        if (consumer->busy_ns == looked_ns)
            consumer_refresh(consumer);
    }
    for (int direction = UP; direction < DIRECTIONS; direction++)
        other.bytes[direction] += rest_between(&measured, &now, direction);
    measure(&other, now.time_ns - measured.time_ns);
    consumers_forget_idle(now.time_ns - TRAFFIC_MEMORY_NS);
    measured = now;
}

const struct consumer *traffic_other(void)
{
    return &other;
}
