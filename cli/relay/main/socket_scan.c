#include "cli/relay/main/socket_scan.h"

#include "cli/relay/job/process_list.h"
#include "cli/relay/job/unlimited.h"
#include "cli/relay/loop/loop.h"
#include "cli/relay/tcp/connection.h"
#include "cli/relay/trap/nesting.h"
#include "cli/relay/udp/udp.h"
#include "cli/sys/clock.h"
#include "cli/sys/process.h"
#include "cli/sys/socket_list.h"

#define PAUSE_MIN_NS (250 * NS_PER_MS)
#define REST_PER_COST 500
#define IDLE_NS_PER_PAUSE 2

static void scan(void);

static struct timer timer = {.ring = scan};
static struct socket_list list;
static int64_t first_ns;  // of the first activity
static int64_t active_ns; // of the latest
static int64_t rested_ns;

// A server may accept a connection and leave it to a child.
static void follow(struct connection *connection, const struct holding *held)
{
    struct holder *holder = &connection->holder;
    if (holder->process != held->process &&
        process_socket_inode(holder->process, holder->fd) != held->inode)
        *holder = (struct holder){held->process, held->fd};
}

// A ring's connections are unknown to the relay too, and have had their own warning.
static void judge(const struct inet_diag_msg *found)
{
    const uint32_t *cookie = found->id.idiag_cookie;
    const struct holding *held = socket_list_find(&list, found->idiag_inode);
    if (!held)
        return;
    struct connection *connection = connection_find((uint64_t)cookie[1] << 32 | cookie[0]);
    if (connection)
        follow(connection, held);
    else if (!unlimited_is_reported(ESCAPE_IO_URING))
        unlimited_report(ESCAPE_INHERITED, held->process);
}

// An inner relay answers for its own descendants.
static bool take_stock(pid_t process, void *context)
{
    size_t before = list.count;
    (void)context;
    process_list_note(process);
    if (nesting_is_relay(process) || nesting_has_thread(process))
        return false;
    if (step_is_entering(step_attended()))
        return true;
    socket_list_add(&list, process);
    for (size_t i = before; i < list.count; i++)
        udp_check_descriptor(process, list.holdings[i].fd);
    return true;
}

// Looks take a five-hundredth of a core, by processor time, so that a busy host does not put the
// next one off. A job opens most sockets at its start, so no rest is longer than its age.
static void scan(void)
{
    int64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    list.count = 0;
    process_list_each(take_stock, NULL);
    socket_list_sort(&list);
    if (list.count > 0)
        socket_list_each_connection(judge);
    int64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    int64_t now_ns = clock_now_ns();
    rested_ns = now_ns + max_i64(PAUSE_MIN_NS, min_i64(cost_ns * REST_PER_COST, now_ns - first_ns));
    if (steps())
        timer_set(&timer, max_i64(rested_ns, now_ns + (now_ns - active_ns) / IDLE_NS_PER_PAUSE));
}

void socket_scan_note_activity(void)
{
    active_ns = clock_now_ns();
    first_ns = first_ns != 0 ? first_ns : active_ns;
    timer_set(&timer, max_i64(rested_ns, active_ns + PAUSE_MIN_NS));
}
