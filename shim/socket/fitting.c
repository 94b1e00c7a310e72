#include "shim/socket/fitting.h"

#include "core/os/rcvbuf.h"
#include "shim/socket/descriptor.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/sys/clock.h"

// What the kernel's default buffer holds, which a program that peeks may count on. So may kernel
// TLS, which waits for a whole record.
#define PEEK_BYTES (64 * 1024)

static uint64_t rate_of(const struct sock *sock)
{
    return chain_rate(flow_chain(&sock->flow[DOWN]));
}

static void look(struct sock *sock, int fd, uint64_t rate)
{
    uint64_t least = max_u64(2ULL * LOAD_RELAXED(&sock->low_water),
                             sock_is(sock, PEEKS | RECEIVES_TLS) ? PEEK_BYTES : 0);
    process_lock();
    if (sock_is(sock, HAS_FITTED_RCVBUF) && descriptor_verify(fd, sock)) {
        enum rcvbuf_owner owner = rcvbuf_fit(fd, sock->window, rate, least, clock_now_ns());
        sock_set(sock, HAS_FITTED_RCVBUF, owner == RCVBUF_OURS);
        sock_set(sock, HAS_OWN_RCVBUF, owner == RCVBUF_PROGRAMS);
    }
    process_unlock();
}

static bool may_begin(const struct sock *sock)
{
    return !process.settings.keep_rcvbuf && sock_is(sock, IS_TCP) &&
           !sock_is(sock, HAS_OWN_RCVBUF | HAS_FITTED_RCVBUF | IS_LISTENING);
}

void fitting_before_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    struct sock *sock = entry_sock(descriptor_entry(fd));
    if (!sock || !may_begin(sock) || sock_is(sock, IS_CONNECTED | PEEKS) ||
        LOAD_RELAXED(&sock->low_water) > 1)
        return;
    uint64_t bytes = window_opening_bytes(rate_of(sock), socks_count());
    if (bytes > 0 && descriptor_verify(fd, sock) && rcvbuf_open_small(fd, bytes, address, length))
        sock_set(sock, OPENED_SMALL, true);
}

static void begin(struct sock *sock)
{
    process_lock();
    if (may_begin(sock) && sock_make_window(sock)) {
        window_init(sock->window, socks_count());
        sock_set(sock, HAS_FITTED_RCVBUF, true);
    }
    process_unlock();
}

// NULL unless it is being fitted.
static struct window *window_of(struct sock *sock)
{
    return sock_is(sock, HAS_FITTED_RCVBUF) ? sock->window : NULL;
}

void fitting_note_held(struct sock *sock, int fd)
{
    struct window *window = window_of(sock);
    if (window) {
        window_note_held(window);
    } else if (may_begin(sock)) {
        begin(sock);
        look(sock, fd, rate_of(sock));
    }
}

void fitting_note_read(struct sock *sock, int fd, size_t bytes)
{
    // The kernel would widen it before the limit has held anything back.
    if (sock_is(sock, OPENED_SMALL) && !sock->window && !sock_is(sock, PEEKS))
        begin(sock);
    struct window *window = window_of(sock);
    if (window && window_note_read(window, flow_chain(&sock->flow[DOWN]), bytes, clock_now_ns()))
        look(sock, fd, rate_of(sock));
}

bool fitting_has_near_peer(struct sock *sock)
{
    const struct window *window = window_of(sock);
    return window && LOAD_RELAXED(&window->is_near);
}

bool fitting_end(struct sock *sock, int fd)
{
    if (!window_of(sock))
        return false;
    look(sock, fd, RATE_UNLIMITED);
    return true;
}

void fitting_note_peek(struct sock *sock, int fd)
{
    if (sock_is(sock, PEEKS))
        return;
    sock_set(sock, PEEKS, true);
    if (!fitting_end(sock, fd) && sock_is(sock, OPENED_SMALL))
        rcvbuf_grow(fd, PEEK_BYTES);
}

void fitting_take_over(struct sock *sock, int fd)
{
    if (may_begin(sock) && rcvbuf_owner(fd) == RCVBUF_OURS)
        begin(sock);
}

void fitting_leave_to_program(struct sock *sock, int fd)
{
    if (window_of(sock))
        rcvbuf_unclamp(fd);
    sock_set(sock, HAS_OWN_RCVBUF, true);
    sock_set(sock, HAS_FITTED_RCVBUF, false);
}
