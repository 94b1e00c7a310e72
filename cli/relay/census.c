#include "cli/relay/census.h"

#include <unistd.h>

#include "cli/clock.h"
#include "cli/relay/connection.h"
#include "cli/relay/inventory.h"
#include "cli/relay/loop.h"
#include "cli/relay/nest.h"
#include "cli/relay/process.h"
#include "cli/relay/roster.h"
#include "cli/relay/udp/udp.h"
#include "cli/relay/unlimited.h"

#define PAUSE_MIN_NS (250 * NS_PER_MS)

static void take_census(void);

static struct timer timer = {.ring = take_census};
static struct inventory inventory;

// A server may accept a connection and leave it to a child.
static void follow(struct connection *connection, const struct holding *held)
{
    struct holder *holder = &connection->holder;
    if (holder->process != held->process &&
        process_socket_inode(holder->process, holder->fd) != held->inode)
        *holder = (struct holder){held->process, held->fd};
}

// A ring's connections are unknown to the relay too, and have had their own warning.
static void judge(const struct inet_diag_msg *found, const void *info, size_t size)
{
    (void)info;
    (void)size;
    const uint32_t *cookie = found->id.idiag_cookie;
    const struct holding *held = inventory_find(&inventory, found->idiag_inode);
    if (!held)
        return;
    struct connection *connection = connection_find((uint64_t)cookie[1] << 32 | cookie[0]);
    if (connection)
        follow(connection, held);
    else if (!unlimited_is_reported(ESCAPE_IO_URING))
        unlimited_report(ESCAPE_INHERITED, held->process);
}

// Lists each process on the way. An inner relay answers for its own descendants.
static bool is_left_out(pid_t process)
{
    if (process != getpid())
        roster_note(process);
    return nest_is_relay(process);
}

static void take_census(void)
{
    int64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    inventory_take(&inventory, getpid(), is_left_out);
    for (size_t i = 0; i < inventory.count; i++)
        udp_check_descriptor(inventory.holdings[i].process, inventory.holdings[i].fd);
    if (inventory.count > 0)
        inventory_each_connection(judge, false);
    timer_set(&timer, clock_now_ns() + max_i64(PAUSE_MIN_NS, inventory_rest_ns(before_ns)));
}

void census_start(void)
{
    timer_set(&timer, clock_now_ns() + PAUSE_MIN_NS);
}
