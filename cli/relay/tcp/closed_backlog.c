#include "cli/relay/tcp/closed_backlog.h"

#include <utlist.h>

#include "cli/clock.h"

// Enough to keep any limit busy.
#define ENOUGH 16

// Under the time after which programs give a connect up.
#define HOLD_NS (500 * NS_PER_MS)

#define DESCRIPTORS_PER_LEFTOVER 8

static uint64_t count;
static uint64_t too_many;
static bool someone_waits;

void leftovers_open(uint64_t descriptor_limit)
{
    too_many = max_u64(descriptor_limit / DESCRIPTORS_PER_LEFTOVER, 1);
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

void leftovers_update(struct connection *connection)
{
    const struct end *inner = &connection->end[INNER];
    bool is_leftover = connection->state == CONNECTION_OPEN && flow_is_waiting(&inner->flow) &&
                       (connection->is_orphan || inner->has_ended);
    count = count + is_leftover - connection->is_leftover;
    if (is_leftover || connection->is_leftover)
        connection->leftover_ns = clock_now_ns();
    connection->is_leftover = is_leftover;
    if (someone_waits && count < min_u64(ENOUGH, too_many))
        wake_those_held_back();
}

bool leftovers_are_too_many(void)
{
    return count >= too_many;
}

bool leftovers_hold_back(const struct connection *connection)
{
    if (count < min_u64(ENOUGH, too_many) ||
        chain_rate(flow_chain(&connection->end[INNER].flow)) == RATE_UNLIMITED)
        return false;
    someone_waits = true;
    return leftovers_are_too_many() || clock_now_ns() - connection->progress_ns < HOLD_NS;
}
