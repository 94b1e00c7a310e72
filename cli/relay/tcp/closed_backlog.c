#include "cli/relay/tcp/closed_backlog.h"

#include <utlist.h>

#include "cli/sys/clock.h"

// Enough to keep any limit busy.
#define ENOUGH 16

// Under the time after which programs give a connect up.
#define HOLD_NS (500 * NS_PER_MS)

#define DESCRIPTORS_PER_ENTRY 8

static uint64_t count;
static uint64_t too_many;
static bool someone_waits;

void closed_backlog_open(uint64_t descriptor_limit)
{
    too_many = max_u64(descriptor_limit / DESCRIPTORS_PER_ENTRY, 1);
}

static void wake_those_held_back(void)
{
    struct connection *connection;
    someone_waits = false;
    DL_FOREACH (connections_live(), connection) {
        if (connection->state == CONNECTION_DIALING)
            connection_queue(connection);
    }
}

void closed_backlog_update(struct connection *connection)
{
    const struct end *inner = &connection->end[INNER];
    bool is_in_backlog = connection->state == CONNECTION_OPEN && flow_is_waiting(&inner->flow) &&
                         (connection->is_orphan || inner->has_ended);
    count = count + is_in_backlog - connection->is_in_backlog;
    if (is_in_backlog || connection->is_in_backlog)
        connection->backlog_ns = clock_now_ns();
    connection->is_in_backlog = is_in_backlog;
    if (someone_waits && count < min_u64(ENOUGH, too_many))
        wake_those_held_back();
}

bool closed_backlog_is_full(void)
{
    return count >= too_many;
}

bool closed_backlog_holds_back(const struct connection *connection)
{
    if (count < min_u64(ENOUGH, too_many) ||
        chain_rate(flow_chain(&connection->end[INNER].flow)) == RATE_UNLIMITED)
        return false;
    someone_waits = true;
    return closed_backlog_is_full() || clock_now_ns() - connection->progress_ns < HOLD_NS;
}
