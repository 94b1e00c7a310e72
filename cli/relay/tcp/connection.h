// One relayed TCP connection.
//
//     program's socket <-- link --> inner socket | relay | outer socket <-- network --> peer
//
// Bytes leave one socket's queue once the other has taken them. Only on a slow network does the
// relay store them in between.
#ifndef CLI_RELAY_TCP_CONNECTION_H
#define CLI_RELAY_TCP_CONNECTION_H

#include <sys/types.h>

#include "cli/relay/job/holder.h"
#include "cli/relay/job/process_list.h"
#include "cli/relay/loop/alarm.h"
#include "cli/relay/loop/loop.h"
#include "cli/relay/tcp/link.h"
#include "core/base/hash.h"
#include "core/retry/retry.h"
#include "core/throttle/throttle.h"
#include "core/window/window.h"

// An end is numbered by the direction of the bytes that are read from it.
#define INNER UP
#define OUTER DOWN

struct end {
    struct io_handler handler;
    struct connection *connection;
    struct flow flow;
    uint64_t moved_bytes;
    uint64_t last_moved_bytes; // by the latest turn that moved any
    int fd;
    int error;             // the first that it gave
    uint64_t fitted_bytes; // the size that the inner receive buffer was given
    uint64_t most_bytes;   // for that buffer, or 0
    bool is_fitted;
    bool is_wide;      // see buffers_widen
    bool keeps_buffer; // its size is not the relay's to choose
    bool may_read;     // until a call says otherwise; epoll tells only of changes
    bool may_write;
    bool has_ended;    // all that will ever come has arrived
    bool is_drained;   // nothing more will be read from it
    bool ends_cleanly; // and its end is to be passed on
    bool is_exhausted; // and all that was read has been passed on
};

enum connection_state {
    CONNECTION_DIALING,
    CONNECTION_UNCLAIMED, // accepted, and not yet handed to the program
    CONNECTION_OPEN,
    CONNECTION_FAILED, // it never opened
    CONNECTION_ENDED,
};

// What SO_LINGER makes of the program's close.
enum closing {
    CLOSE_RETURNS,
    CLOSE_WAITS,
    CLOSE_RESETS,
};

struct loan;
struct transit;

struct connection {
    enum connection_state state;
    struct link link;
    struct end end[DIRECTIONS];
    struct window window; // of the outer socket, while that `is_fitted`
    struct route *route;
    enum peer_role role;
    union address local;
    union address peer;
    int error; // what SO_ERROR gives in place of the link's ECONNRESET

    uint32_t step;
    struct holder holder;
    struct attribution attribution;
    struct attempt attempt;
    bool start_is_unheard; // a signal kept EINPROGRESS from the program
    bool error_is_unheard; // or `error`

    struct loan *loan;       // NULL unless it was inherited
    struct transit *transit; // NULL unless it crosses a slow network
    bool is_placed;          // whether it does has been decided
    bool is_accepted;
    bool has_far_end;
    bool is_faulted; // on purpose, so that what it loses is no error
    int64_t began_ns;

    int guard;            // a copy of the program's socket, or -1; while unclaimed, the only one
    bool is_exposed;      // it needs a guard and has none
    uint64_t saved_bytes; // all that had been written when a close was last announced
    enum closing closing;

    bool is_orphan; // the program has closed its socket
    int64_t orphaned_ns;
    bool is_in_backlog;
    int64_t backlog_ns;  // when it last was in that
    uint64_t owed_bytes; // what the program had written when its step began to end
    int64_t progress_ns; // when bytes last moved or were acknowledged
    int unacknowledged_bytes;
    unsigned reset_looks; // how often a question has waited for its reset

    // No event tells that a socket was closed or a queue has drained, so those are looked for:
    // often after `stirred_ns`, then ever more rarely.
    int64_t stirred_ns;
    struct alarm look;
    bool look_is_due;

    bool is_queued;
    bool is_findable;
    struct connection *prev, *next;
    struct connection *next_queued;
    UT_hash_handle hh;
};

// `advance` does what a connection can do now, and returns whether it is to be looked at later.
void connections_open(struct throttle *throttle, bool (*advance)(struct connection *connection));

// Those that are not closed, oldest first, as a list of utlist.h.
struct connection *connections_live(void);
unsigned connections_count(void);

// The latest few thousand others, likewise.
struct connection *connections_closed(void);

bool connections_have_work(void);

// Gives each queued connection one turn.
void connections_advance(void);

// By the cookie of the program's socket. The latest few thousand closed ones are found too.
struct connection *connection_find(uint64_t cookie);
void connection_disown(struct connection *connection);

// NULL without memory. It has no sockets yet.
struct connection *connection_new(enum connection_state state);

// Chooses its limits, by `peer` and the service's port.
void connection_aim(struct connection *connection, enum peer_role role);

// For one that has both ends in the job, before it is aimed.
void connection_turn_inside(struct connection *connection, struct inside inside);

// For a socket that the program is about to bind.
void connections_expect_listener(int fd);

// Frees it from every limit, and from being counted.
void connection_lift_limits(struct connection *connection);

// Once it has both sockets and its link is prepared.
bool connection_register(struct connection *connection);

void connection_queue(struct connection *connection);
void connection_stir(struct connection *connection);

// Resets whichever of its sockets are still connected, unless they were told otherwise. The memory
// stays valid for this turn of the loop. Keeps errno.
void connection_close(struct connection *connection, int error);

static inline struct end *end_opposite(const struct end *end)
{
    return &end->connection->end[end->flow.direction == UP ? DOWN : UP];
}

// Moves the socket's pending error to `error`.
void end_collect_error(struct end *end);

#endif
