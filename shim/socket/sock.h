// A limited socket. All descriptors for one socket share it.
#ifndef SHIM_SOCKET_SOCK_H
#define SHIM_SOCKET_SOCK_H

#include "core/throttle/route.h"
#include "core/window/window.h"

enum sock_flag {
    // What it is.
    IS_STREAM = 1 << 0, // its bytes may be cut anywhere
    IS_TCP = 1 << 1,
    IS_UDP = 1 << 2,
    IS_IPV6 = 1 << 3,
    // What the program did with it.
    IS_LISTENING = 1 << 4,
    IS_CONNECTED = 1 << 5,
    IS_NONBLOCKING = 1 << 6,   // a hint: another process may have changed it
    IS_SIGNAL_DRIVEN = 1 << 7, // O_ASYNC; also a hint
    IS_SHUT_FOR_WRITING = 1 << 8,
    HAS_OWN_RCVBUF = 1 << 9,
    PEEKS = 1 << 10, // it may wait for bytes to pile up unread
    HAS_EDGE_WATCH = 1 << 11,
    IS_UNWATCHABLE = 1 << 12, // it is in an epoll set under a number that was closed
    HAS_STRAYED = 1 << 13,    // connected, but last aimed at another peer
    RECEIVES_TLS = 1 << 14,   // the kernel decrypts for it
    OPENED_SMALL = 1 << 15,   // see window_opening_bytes
    // Why a call must take the general path.
    IS_CONNECTING = 1 << 16, // the retry budget awaits the outcome
    HAS_ERROR = 1 << 17,
    HAS_HELD_HANGUP = 1 << 18,
    HAS_FITTED_RCVBUF = 1 << 19, // only for receives
    // Shifted by the direction: the first limiter of its chain alone decides.
    HAS_SHORTCUT = 1 << 20,
    WAS_REFUSED = 1 << 22, // a send met a spent quota, and no wait has told of that yet
    ASKS_NAMES = 1 << 23,  // it has sent a datagram to a name server
    // Who began its connection, where this process saw that.
    IS_ACCEPTED = 1 << 28,
    HAS_DIALED = 1 << 29,
};

#define SOCK_KIND (IS_STREAM | IS_TCP | IS_UDP | IS_IPV6)
// Nothing would tell the program to come back, so the limiter must never turn it away.
#define SOCK_CANNOT_RECALL (IS_UNWATCHABLE | IS_SIGNAL_DRIVEN)
#define SOCK_DETOURS (IS_CONNECTING | HAS_ERROR | HAS_HELD_HANGUP)

// A call in one thread may race with a close in another, so socks live in a slab, and whoever has
// slept checks `inode` before going on. Fields that are not atomic need the lock.
struct sock {
    struct flow flow[DIRECTIONS];
    struct route *_Atomic route;
    struct sock *next_in_bucket;
    struct watch *watches;
    struct window *_Atomic window;             // from its first fitting on
    _Atomic uint64_t hooked_bytes[DIRECTIONS]; // see bypass.h
    _Atomic uint32_t own_in_era;
    _Atomic uint32_t flags;
    _Atomic uint32_t inode;      // 0 once it is freed
    _Atomic uint32_t peeked;     // bytes that the program has been told are there
    _Atomic uint32_t last_bytes; // unread and paid for when its hang-up was reported
    _Atomic uint32_t low_water;  // SO_RCVLOWAT
    _Atomic uint8_t error;       // taken from the kernel too early, and owed to the next call
    uint32_t references : 24;
};

static inline bool sock_is(const struct sock *sock, uint32_t flags)
{
    return (LOAD_RELAXED(&sock->flags) & flags) != 0;
}

static inline struct route *sock_route(const struct sock *sock)
{
    return atomic_load_explicit(&sock->route, memory_order_acquire);
}

void sock_set(struct sock *sock, uint32_t flags, bool on);

// Takes in the result of F_GETFL, unless that is an error.
void sock_set_status(struct sock *sock, long status);

// The SOCK_KIND flags for what socket() was given. The family must be IPv4 or IPv6.
uint32_t sock_kind(int family, int type, int protocol);

// Keeps an error that came after some progress for the next call, as the kernel would have.
void sock_defer_error(struct sock *sock, int error);
int sock_take_error(struct sock *sock);

uint32_t socks_count(void);

// The rest is locked.

struct sock *sock_find(uint32_t inode);

// It starts without references. `inode` may be 0 if it is unknown. NULL if there is no memory.
struct sock *sock_create(uint32_t inode, uint32_t flags);
void sock_release(struct sock *sock);

// Gives it a window, if it has none. NULL if there is no memory.
struct window *sock_make_window(struct sock *sock);

// After its route has changed.
void sock_find_shortcuts(struct sock *sock);

#endif
