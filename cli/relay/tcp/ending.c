#include "cli/relay/tcp/ending.h"

#include <errno.h>
#include <utlist.h>

#include "cli/relay/job/step.h"
#include "cli/relay/tcp/close_guard.h"
#include "cli/relay/tcp/pump.h"
#include "cli/relay/tcp/transit.h"
#include "cli/sys/clock.h"
#include "core/base/log.h"

// How long a side that takes nothing may hold up the news that its connection is over.
#define PATIENCE_NS (2 * NS_PER_S)

// How long a peer that takes nothing may hold up a step's end. The relay stays for it regardless.
#define EXIT_PATIENCE_NS (10 * NS_PER_S)

// Until the sockets of a program that is ending have been found closed.
#define CLOSING_NS (50 * NS_PER_MS)

// A peer that fails this long after the program's close would have had the rest by then.
#define IN_TIME_NS (250 * NS_PER_MS)

enum loss {
    LOSS_QUOTA,
    LOSS_PEER,
    LOSS_RESET,
};

static const char *const losses[] = {
    [LOSS_QUOTA] = "the quota ran out before all that the command wrote was sent",
    [LOSS_PEER] =
        "a peer went away while the limit held back the last bytes that the command wrote",
    [LOSS_RESET] = "a socket was closed with input unread while the limit held it back: the last "
                   "bytes written to it were probably lost",
};

static void report_loss(enum loss loss)
{
    static unsigned of_earlier_steps;
    struct step *step = step_find(step_attended());
    unsigned *reported = step ? &step->losses : &of_earlier_steps;
    if (!(*reported >> loss & 1))
        log_line(LEVEL_ERROR, losses[loss]);
    *reported |= 1U << loss;
}

static bool has_failed(const struct connection *connection)
{
    return connection->error || connection->end[INNER].error || connection->end[OUTER].error;
}

static bool has_more_to_move(const struct end *from)
{
    const struct connection *connection = from->connection;
    if (from->flow.direction == DOWN && connection->is_orphan)
        return false;
    return !from->is_exhausted && end_opposite(from)->error == 0 &&
           (connection->error == 0 || transit_bytes(from) > 0);
}

// A reset would discard these, so it waits for them.
static int bytes_on_their_way(const struct end *to)
{
    if (to->error != 0 ||
        (to->flow.direction == INNER ? to->connection->is_orphan : to->connection->loan != NULL))
        return 0;
    return socket_unacknowledged_bytes(to->fd);
}

static bool is_stalled(const struct connection *connection, int64_t patience_ns)
{
    return !flow_is_waiting(&connection->end[UP].flow) &&
           !flow_is_waiting(&connection->end[DOWN].flow) && !transit_awaits_time(connection) &&
           clock_now_ns() - connection->progress_ns > patience_ns;
}

// One that is stuck in a write reads nothing until that write fails.
static bool has_stuck_writer(struct connection *connection)
{
    const struct end *outer = &connection->end[OUTER];
    if (connection->end[INNER].error == 0 && !connection->is_orphan)
        return pump_look_at_program(connection).unsent_bytes > 0;
    return outer->error == 0 && socket_unread_bytes(outer->fd) > 0;
}

// By the limit, and not by a peer that had stopped reading.
static bool was_held_too_long(const struct connection *connection)
{
    int64_t now_ns = clock_now_ns();
    return now_ns - connection->orphaned_ns > IN_TIME_NS &&
           (connection->is_in_backlog || now_ns - connection->backlog_ns < IN_TIME_NS);
}

// A program that still has its socket hears of the failure there. One that has finished writing
// takes our own reset for the end of the reply.
static void report_cut_off(struct connection *connection)
{
    if (connection->is_faulted || socket_unread_bytes(connection->end[INNER].fd) == 0)
        return;
    close_and_clear(&connection->guard);
    struct link_status program = pump_look_at_program(connection);
    if (connection->error == EDQUOT && (!program.is_held || program.has_ended))
        report_loss(LOSS_QUOTA);
    else if (!program.is_held && connection->end[OUTER].error && was_held_too_long(connection))
        report_loss(LOSS_PEER);
}

static void finish(struct connection *connection)
{
    const struct end *inner = &connection->end[INNER];
    const struct end *outer = &connection->end[OUTER];
    if (has_failed(connection))
        report_cut_off(connection);
    else if (inner->is_exhausted)
        link_erase(&connection->link, inner->fd);
    if (connection->loan ? connection->error != 0 : !has_failed(connection))
        socket_reset_on_close(outer->fd, connection->error != 0);
    connection_close(connection, connection->error ? connection->error : outer->error);
}

bool ending_advance(struct connection *connection)
{
    const struct end *inner = &connection->end[INNER];
    const struct end *outer = &connection->end[OUTER];
    bool failed = has_failed(connection);

    if (connection->look_is_due && !connection->is_orphan)
        pump_look_at_program(connection);
    bool is_moving = has_more_to_move(inner) || has_more_to_move(outer);
    if (is_moving && !failed)
        return inner->may_read || outer->may_read || connection->guard >= 0;
    if (transit_is_blocked(connection) ||
        (failed && connection->transit && !transit_lets_fail(connection->transit)))
        return true;

    int unacknowledged_bytes = bytes_on_their_way(inner) + bytes_on_their_way(outer);
    if (unacknowledged_bytes != connection->unacknowledged_bytes)
        connection->progress_ns = clock_now_ns();
    connection->unacknowledged_bytes = unacknowledged_bytes;
    bool is_over = !is_moving && unacknowledged_bytes == 0;
    // Without a failure, the kernel sends the rest after the close, as it would for the program.
    if (!is_over && connection->look_is_due && is_stalled(connection, PATIENCE_NS))
        is_over = failed ? has_stuck_writer(connection) : connection->is_orphan;
    if (is_over)
        finish(connection);
    return !is_over;
}

void ending_check_reset(struct connection *connection)
{
    if (close_guard_has_failed(connection) && connection->end[OUTER].error == 0 &&
        !connection->is_faulted)
        report_loss(LOSS_RESET);
}

bool ending_has_connections(uint32_t step)
{
    struct connection *connection;
    DL_SEARCH_SCALAR(connections_live(), connection, step, step);
    return connection != NULL;
}

void ending_note_debts(uint32_t step)
{
    struct connection *connection;
    DL_FOREACH (connections_live(), connection) {
        const struct end *inner = &connection->end[INNER];
        if (connection->step != step)
            continue;
        if (connection->state == CONNECTION_OPEN) {
            close_guard_advance(connection);
            connection->owed_bytes = pump_look_at_program(connection).unsent_bytes;
            connection->owed_bytes += inner->moved_bytes + socket_unread_bytes(inner->fd);
            connection->progress_ns = clock_now_ns();
        }
        connection_stir(connection);
        connection_queue(connection);
    }
}

// A socket that a descendant keeps open owes only what it had then. One that was inherited is
// waited for however long it takes, or its next writer's bytes would overtake these.
static bool is_delivered(const struct connection *connection)
{
    const struct end *inner = &connection->end[INNER];
    bool may_be_closing = clock_now_ns() - connection->stirred_ns < CLOSING_NS &&
                          !step_has_processes(connection->step);
    if (connection->state != CONNECTION_OPEN ||
        (!connection->loan && is_stalled(connection, EXIT_PATIENCE_NS)))
        return !may_be_closing;
    return !connection->is_orphan && !may_be_closing && inner->error == 0 &&
           (inner->moved_bytes - transit_bytes(inner) >= connection->owed_bytes ||
            inner->is_exhausted ||
            (!inner->may_read && transit_bytes(inner) == 0 && socket_unread_bytes(inner->fd) == 0));
}

bool ending_is_delivered(uint32_t step)
{
    struct connection *connection;
    DL_FOREACH (connections_live(), connection) {
        if (connection->step == step && !is_delivered(connection))
            return false;
    }
    return true;
}
