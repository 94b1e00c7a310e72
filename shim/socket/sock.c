#include "shim/socket/sock.h"

#include <errno.h>
#include <netinet/in.h>

#include "core/base/arena.h"
#include "shim/socket/peer.h"
#include "shim/state/process.h"
#include "shim/sys/libc.h"

#define BUCKETS 1024
#define TYPE_MASK 0xf

// The kernel numbers sockets upwards from 1, so placeholders count down.
static uint32_t next_placeholder = UINT32_MAX;
static _Atomic uint32_t count;
static struct slab slab = SLAB_OF(struct sock);
static struct slab window_slab = SLAB_OF(struct window);
PLACED_LAST struct sock *socks_by_inode[BUCKETS];

void sock_set(struct sock *sock, uint32_t flags, bool on)
{
    if (on)
        atomic_fetch_or_explicit(&sock->flags, flags, memory_order_relaxed);
    else
        atomic_fetch_and_explicit(&sock->flags, ~flags, memory_order_relaxed);
}

void sock_set_status(struct sock *sock, long status)
{
    if (status < 0)
        return;
    sock_set(sock, IS_NONBLOCKING, status & O_NONBLOCK);
    sock_set(sock, IS_SIGNAL_DRIVEN, status & O_ASYNC);
}

uint32_t sock_kind(int family, int type, int protocol)
{
    uint32_t kind = family == AF_INET6 ? IS_IPV6 : 0;
    // SCTP keeps the boundaries of messages even on a SOCK_STREAM.
    if ((type & TYPE_MASK) == SOCK_STREAM && protocol != IPPROTO_SCTP)
        kind |= IS_STREAM;
    if ((kind & IS_STREAM) &&
        (protocol == 0 || protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP))
        kind |= IS_TCP;
    if ((type & TYPE_MASK) == SOCK_DGRAM && (protocol == 0 || protocol == IPPROTO_UDP))
        kind |= IS_UDP;
    return kind;
}

void sock_defer_error(struct sock *sock, int error)
{
    // Only these are reported once. Any other will simply happen again.
    static const int once[] = {ECONNRESET,   ECONNREFUSED, ECONNABORTED, ETIMEDOUT,
                               EHOSTUNREACH, ENETUNREACH,  EHOSTDOWN,    ENETRESET};
    for (size_t i = 0; i < COUNT_OF(once); i++) {
        if (error == once[i]) {
            STORE_RELAXED(&sock->error, (uint8_t)error);
            sock_set(sock, HAS_ERROR, true);
        }
    }
}

int sock_take_error(struct sock *sock)
{
    if (!sock_is(sock, HAS_ERROR))
        return 0;
    sock_set(sock, HAS_ERROR, false);
    return atomic_exchange_explicit(&sock->error, 0, memory_order_relaxed);
}

uint32_t socks_count(void)
{
    return LOAD_RELAXED(&count);
}

struct sock *sock_find(uint32_t inode)
{
    struct sock *sock = socks_by_inode[inode % BUCKETS];
    while (sock && LOAD_RELAXED(&sock->inode) != inode)
        sock = sock->next_in_bucket;
    return sock;
}

void sock_find_shortcuts(struct sock *sock)
{
    const struct route *route = sock_route(sock);
    bool varies = peer_varies(sock);
    for (int direction = 0; direction < DIRECTIONS; direction++)
        sock_set(sock, HAS_SHORTCUT << direction, !varies && route_shortcut(route, direction));
}

struct sock *sock_create(uint32_t inode, uint32_t flags)
{
    struct sock *sock = slab_alloc(&slab);
    if (!sock)
        return NULL;
    ADD_RELAXED(&count, 1);
    if (inode == 0)
        inode = next_placeholder--;
    struct route *route = route_open(&process.throttle);
    for (int direction = 0; direction < DIRECTIONS; direction++) {
        flow_init(&sock->flow[direction], &route->chain[direction], direction);
        STORE_RELAXED(&sock->hooked_bytes[direction], 0);
    }
    STORE_RELAXED(&sock->own_in_era, 0);
    atomic_store_explicit(&sock->route, route, memory_order_release);
    sock->watches = NULL;
    sock->references = 0;
    STORE_RELAXED(&sock->flags, flags);
    STORE_RELAXED(&sock->inode, inode);
    STORE_RELAXED(&sock->peeked, 0);
    STORE_RELAXED(&sock->last_bytes, 0);
    STORE_RELAXED(&sock->low_water, 0);
    sock_find_shortcuts(sock);
    sock->next_in_bucket = socks_by_inode[inode % BUCKETS];
    socks_by_inode[inode % BUCKETS] = sock;
    return sock;
}

// It stays with the sock's memory, for the next socket and for a call that races with a close.
struct window *sock_make_window(struct sock *sock)
{
    if (!sock->window)
        sock->window = slab_alloc(&window_slab);
    return sock->window;
}

void sock_release(struct sock *sock)
{
    if (--sock->references > 0)
        return;
    struct sock **link = &socks_by_inode[LOAD_RELAXED(&sock->inode) % BUCKETS];
    while (*link && *link != sock)
        link = &(*link)->next_in_bucket;
    if (*link)
        *link = sock->next_in_bucket;
    STORE_RELAXED(&sock->inode, 0);
    for (int direction = 0; direction < DIRECTIONS; direction++)
        flow_cancel(&sock->flow[direction]);
    route_close(sock_route(sock));
    atomic_fetch_sub_explicit(&count, 1, memory_order_relaxed);
    slab_free(&slab, sock);
}
