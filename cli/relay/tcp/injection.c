#include "cli/relay/tcp/injection.h"

#include <errno.h>

#include "cli/relay/job/step.h"
#include "cli/relay/tcp/transit.h"

#define LOOK_LEAST_NS (NS_PER_MS / 20)
#define LOOK_MOST_NS (20 * NS_PER_MS)

// Nothing shows when a peer has read, so its slices are this far apart. One for the program has
// arrived by then, whether or not that is acknowledged.
#define SLICE_GAP_NS (2 * NS_PER_MS)

// A program may want more than it has been given before it reads any.
#define READ_PATIENCE_NS (2 * NS_PER_S)

#define CONNECT_CHECK_NS (50 * NS_PER_MS)

static enum direction way_to_client(const struct connection *connection)
{
    return connection->is_accepted ? UP : DOWN;
}

// NULL unless its bytes go to the client.
static struct injection *injection_on(const struct end *from)
{
    return from->flow.direction == way_to_client(from->connection)
               ? &from->connection->transit->injection
               : NULL;
}

static void note_strike(struct transit *transit)
{
    if (!transit->injection.has_struck)
        path_count_fault(transit->path, transit->injection.pool);
    transit->injection.has_struck = transit->connection->is_faulted = true;
}

void injection_choose(struct transit *transit)
{
    struct injection *injection = &transit->injection;
    struct fault fault =
        path_fault(transit->path, dice_for(transit->dice, PURPOSE_FAULT), &injection->pool);
    if (fault_pack(fault) != fault_pack(injection->fault))
        *injection = (struct injection){.fault = fault, .pool = injection->pool};
}

bool injection_refuses(struct transit *transit)
{
    if (transit->injection.fault.kind != FAULT_REFUSE)
        return false;
    note_strike(transit);
    return true;
}

// It acts a crossing early, so that the client sees it on time.
static struct fault_progress progress_of(const struct transit *transit)
{
    const struct connection *connection = transit->connection;
    enum direction way = way_to_client(connection);
    return (struct fault_progress){max_i64(connection->began_ns, transit->opens_ns) -
                                       transit_least_delay_ns(transit, way),
                                   connection->end[way].moved_bytes};
}

uint64_t injection_room(const struct end *from)
{
    const struct transit *transit = from->connection->transit;
    return injection_on(from)
               ? fault_room(transit->injection.fault, progress_of(transit), transit->now_ns)
               : UINT64_MAX;
}

static bool client_is_gone(const struct connection *connection)
{
    const struct end *client = &connection->end[connection->is_accepted ? OUTER : INNER];
    return client->error != 0 ||
           (connection->is_accepted ? client->has_ended : connection->is_orphan);
}

static bool is_stalled(const struct transit *transit)
{
    return transit->injection.fault.kind == FAULT_STALL && transit->injection.has_struck;
}

static bool may_check_connect(const struct connection *connection)
{
    const struct transit *transit = connection->transit;
    const struct end *client = &connection->end[connection->is_accepted ? OUTER : INNER];
    return transit->now_ns < max_i64(connection->began_ns, transit->opens_ns) + CONNECT_CHECK_NS &&
           client->moved_bytes == 0 && socket_unread_bytes(client->fd) == 0;
}

// A client that hears of the reset while it still checks its connect takes that for failed, and
// never reads the bytes.
static bool holds_reset(const struct connection *connection)
{
    const struct transit *transit = connection->transit;
    struct fault fault = transit->injection.fault;
    if (fault.kind != FAULT_RESET || !transit->injection.has_struck)
        return false;
    return may_check_connect(connection) ||
           (fault.counts_bytes && !connection->is_accepted &&
            transit->now_ns < connection->progress_ns + READ_PATIENCE_NS &&
            link_status(&connection->link).unread_bytes > 0);
}

bool injection_hides_failure(const struct connection *connection)
{
    return !client_is_gone(connection) &&
           ((is_stalled(connection->transit) && connection->error == 0) || holds_reset(connection));
}

static void strike(struct transit *transit, struct end *from)
{
    note_strike(transit);
    connection_stir(transit->connection);
    connection_queue(transit->connection);
    if (transit->injection.fault.kind == FAULT_RESET) {
        transit->connection->error = ECONNRESET;
    } else if (transit->injection.fault.kind == FAULT_CLOSE) {
        from->has_ended = from->is_drained = from->ends_cleanly = true;
        transit_put_end(from);
    }
}

static bool has_read_slice(const struct connection *connection, int64_t waited_ns)
{
    if (connection->is_accepted)
        return waited_ns >= SLICE_GAP_NS;
    return waited_ns >= READ_PATIENCE_NS ||
           ((waited_ns >= SLICE_GAP_NS ||
             socket_unacknowledged_bytes(connection->end[INNER].fd) == 0) &&
            link_status(&connection->link).unread_bytes == 0);
}

static int64_t await_reader(struct transit *transit, const struct end *from)
{
    struct injection *injection = &transit->injection;
    int64_t waited_ns = transit->now_ns - injection->sliced_ns;
    if (injection->next_slice_ns == 0 || transit_bytes(from) == 0)
        return NEVER_NS;
    if (transit->now_ns < injection->next_slice_ns)
        return injection->next_slice_ns;
    if (has_read_slice(transit->connection, waited_ns)) {
        injection->next_slice_ns = 0;
        connection_queue(transit->connection);
        return NEVER_NS;
    }
    return injection->next_slice_ns =
               transit->now_ns + min_i64(max_i64(waited_ns / 4, LOOK_LEAST_NS), LOOK_MOST_NS);
}

int64_t injection_advance(struct transit *transit)
{
    struct connection *connection = transit->connection;
    struct injection *injection = &transit->injection;
    struct end *from = &connection->end[way_to_client(connection)];
    if (injection->fault.kind == FAULT_SLICE)
        return await_reader(transit, from);
    // What a server has written to a stalled client must not outlive them both.
    if (is_stalled(transit) && connection->is_accepted && connection->error == 0 &&
        (connection->end[OUTER].is_exhausted || !step_has_processes(connection->step)))
        connection->error = ECONNRESET;
    if (injection->has_struck || from->is_drained || connection->error != 0)
        return NEVER_NS;
    if (injection_room(from) == 0)
        strike(transit, from);
    return fault_due_ns(injection->fault, progress_of(transit));
}

int64_t injection_delay_end_ns(const struct end *from)
{
    const struct injection *injection = injection_on(from);
    if (!injection || injection->fault.kind != FAULT_SLOW_CLOSE || !from->ends_cleanly)
        return 0;
    note_strike(from->connection->transit);
    return (int64_t)injection->fault.amount;
}

bool injection_holds_arrivals(const struct end *from)
{
    const struct injection *injection = injection_on(from);
    return injection && injection->next_slice_ns != 0 && transit_bytes(from) > 0;
}

unsigned injection_slice(const struct end *from, struct iovec *parts, unsigned count)
{
    struct transit *transit = from->connection->transit;
    struct injection *injection = injection_on(from);
    if (!injection || injection->fault.kind != FAULT_SLICE || count == 0)
        return count;
    note_strike(transit);
    injection->sliced_ns = transit->now_ns;
    injection->next_slice_ns = transit->now_ns + LOOK_LEAST_NS;
    unsigned used = 0;
    for (uint64_t left = injection->fault.amount; used < count && left > 0; used++) {
        parts[used].iov_len = min_u64(parts[used].iov_len, left);
        left -= parts[used].iov_len;
    }
    return used;
}
