// The one path that all bytes take. A hook describes its call and hands it to transfer_run.
#ifndef SHIM_TRANSFER_TRANSFER_H
#define SHIM_TRANSFER_TRANSFER_H

#include "core/throttle/route_permit.h"
#include "core/tokens/refiller.h"
#include "shim/socket/bypass.h"
#include "shim/socket/descriptor.h"
#include "shim/sys/libc.h"

enum transfer_trait {
    FOR_SOCKETS_ONLY = 1 << 0, // the call fails on anything else
    OPEN_ENDED = 1 << 1,       // a send from a file or pipe, which may hold less than `size`
    PATIENT = 1 << 2,          // the caller cannot take EAGAIN or a short count from the limiter
    INDIVISIBLE = 1 << 3,      // a send on a stream that must not be cut
    PLAIN_WRITE = 1 << 4,      // send() on `data` would do the same
};

struct transfer;

// Makes the real call for `*count` bytes, from `done` bytes in. It may lower `*count`. With `done`
// at 0 and `*count` at `size`, it must be exactly the program's call.
typedef ssize_t transfer_move(const struct transfer *transfer, size_t done, size_t *count);

// A hook that needs more embeds this at the start of a struct of its own.
struct transfer {
    int fd;
    int flags; // MSG_*
    uint8_t direction;
    uint8_t traits;
    socklen_t peer_length;
    const struct sockaddr *peer; // where a send names one
    size_t size;
    const void *data;
    transfer_move *move;
};

// These move no bytes that count, or change what later calls expect.
#define UNUSUAL_FLAGS (MSG_PEEK | MSG_ERRQUEUE | MSG_OOB | MSG_FASTOPEN)

ssize_t transfer_general(const struct transfer *transfer);

// Whether a call on `fd` needs describing at all. For hooks that must read the program's memory to
// describe it, which they should not do for a file.
bool transfer_is_wanted(int fd, unsigned traits);

// A send whose `size` is what it will move.
static inline bool transfer_is_sized(const struct transfer *transfer)
{
    return transfer->direction == UP && !(transfer->traits & OPEN_ENDED);
}

// The flags for one piece of a send: some belong on the first byte only, and some on the last.
ALWAYS_INLINE int transfer_piece_flags(const struct transfer *transfer, size_t done, size_t count)
{
    int flags = transfer->flags;
    if (done > 0)
        flags = (flags & ~MSG_FASTOPEN) | MSG_NOSIGNAL;
    if (done + count < transfer->size)
        flags &= ~(MSG_OOB | MSG_EOR);
    return flags;
}

// The limiter whose bucket alone decides about this call, or NULL.
static inline struct limiter *transfer_shortcut(const struct sock *sock, enum direction direction)
{
    uint32_t shortcut = HAS_SHORTCUT << direction;
    uint32_t detours = SOCK_DETOURS | (direction == DOWN ? HAS_FITTED_RCVBUF : 0);
    if ((LOAD_RELAXED(&sock->flags) & (shortcut | detours)) != shortcut)
        return NULL;
    struct limiter *limiter = sock_route(sock)->chain[direction].limiters[0];
    return limiter_is_current(limiter) ? limiter : NULL;
}

// The fast path: a whole call with tokens at hand costs one compare-and-swap. False if the call
// was not made.
ALWAYS_INLINE bool transfer_try(const struct transfer *transfer, ssize_t *result)
{
    enum direction direction = transfer->direction;
    size_t size = transfer->size;
    transfer_move *move = transfer->move; // read first, so that the compiler can inline it
    struct sock *sock = entry_sock(descriptor_entry(transfer->fd));
    if (!LIKELY(sock && !(transfer->flags & UNUSUAL_FLAGS)))
        return false;
    struct limiter *limiter = transfer_shortcut(sock, direction);
    if (!LIKELY(limiter))
        return false;

    struct flow *flow = &sock->flow[direction];
    struct permit permit;
    if (!(direction == DOWN ? flow_try_borrow(flow, limiter, size, &permit)
                            : flow_try_take(flow, limiter, size, &permit)))
        return false;
    size_t ahead = direction == UP ? size : 0;
    uint32_t inode = bypass_before(sock, direction, ahead);
    size_t count = size;
    *result = move(transfer, 0, &count);
    bypass_after(sock, direction, ahead, inode, *result);
    if (!LIKELY(*result > 0))
        permit_release(&permit);
    else if (direction == DOWN && flow_try_spend_deposit(flow, permit.bucket, (size_t)*result))
        route_count(sock_route(sock), direction, &flow->peer, (size_t)*result);
    else
        route_settle(sock_route(sock), direction, &permit, (size_t)*result);
    return true;
}

ALWAYS_INLINE ssize_t transfer_run(const struct transfer *transfer)
{
    ssize_t result;
    return transfer_try(transfer, &result) ? result : transfer_general(transfer);
}

// The same for a transfer that is not part of a larger struct. Only the general path needs it in
// memory, so the fast path keeps it in registers.
ALWAYS_INLINE ssize_t transfer_run_plain(struct transfer transfer)
{
    ssize_t result;
    if (LIKELY(transfer_try(&transfer, &result)))
        return result;
    struct transfer copy = transfer;
    return transfer_general(&copy);
}

#endif
