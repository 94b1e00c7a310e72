#include "shim/socket/peer.h"

#include "core/os/inside.h"
#include "core/os/name_answer.h"
#include "shim/socket/descriptor.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"

static enum transport transport_of(const struct sock *sock)
{
    enum transport other = sock_is(sock, IS_UDP) ? TRANSPORT_UDP : TRANSPORT_OTHER;
    return sock_is(sock, IS_TCP) ? TRANSPORT_TCP : other;
}

static bool to_endpoint(const struct sock *sock, struct endpoint *endpoint,
                        const struct sockaddr *address, socklen_t length)
{
    return address && endpoint_from_sockaddr(endpoint, address, length, transport_of(sock));
}

// Unlike getpeername, this answers during the handshake too. It wants the exact size.
static bool ask_whom_it_dials(const struct sock *sock, int fd, struct endpoint *endpoint)
{
    struct sockaddr_in6 address;
    socklen_t length = sock_is(sock, IS_IPV6) ? sizeof address : sizeof(struct sockaddr_in);
    return sock_is(sock, IS_STREAM) &&
           KERNEL(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERNAME, &address, &length) == 0 &&
           to_endpoint(sock, endpoint, (struct sockaddr *)&address, length);
}

static bool aim(struct sock *sock, enum direction direction, const struct endpoint *peer,
                enum peer_role role)
{
    struct flow *flow = &sock->flow[direction];
    if (direction == UP && peer->port == DNS_PORT && sock_is(sock, IS_UDP))
        sock_set(sock, ASKS_NAMES, true);
    if (route_is_aimed_at(sock_route(sock), direction, peer))
        return true;
    process_lock();
    bool is_open = LOAD_RELAXED(&sock->inode) != 0;
    bool in_use = is_open && flow_is_waiting(flow) && flow->has_sleepers;
    if (is_open && !in_use && route_aim(sock_route(sock), flow, peer, role)) {
        sock_find_shortcuts(sock);
        refiller_tell_funded(&process.throttle.refiller, flow);
    }
    process_unlock();
    return !in_use;
}

static void settle_on(struct sock *sock, const struct endpoint *peer, enum peer_role role)
{
    sock_set(sock, IS_CONNECTED, true);
    sock_set(sock, HAS_STRAYED, false);
    aim(sock, UP, peer, role);
    aim(sock, DOWN, peer, role);
}

static void turn_inside(struct sock *sock, struct inside inside)
{
    if (inside.pools == sock_route(sock)->inside.pools)
        return;
    int saved_errno = errno;
    process_lock();
    if (LOAD_RELAXED(&sock->inode) != 0) {
        struct route *route =
            route_turn_inside(sock_route(sock), &sock->flow[UP], &sock->flow[DOWN], inside);
        atomic_store_explicit(&sock->route, route, memory_order_release);
        sock_find_shortcuts(sock);
        for (int direction = UP; direction < DIRECTIONS; direction++)
            refiller_tell_funded(route->refiller, &sock->flow[direction]);
    }
    process_unlock();
    errno = saved_errno;
}

// The kernel reads the value of any option before it finds that this one cannot be set.
static bool is_readable(int fd, const void *address)
{
    return KERNEL(SYS_setsockopt, fd, SOL_SOCKET, SO_TYPE, address, sizeof(int)) != -EFAULT;
}

// A socket whose call has failed may try another address.
void peer_before_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    struct throttle *throttle = &process.throttle;
    struct sock *sock = entry_sock(descriptor_entry(fd));
    struct endpoint peer;
    struct inside inside = {0};
    if (sock == NULL || !sock_is(sock, IS_TCP) || !inside_is_possible(throttle) ||
        (sock_route(sock)->inside.pools == 0 && sock_is(sock, HAS_DIALED | IS_ACCEPTED)))
        return;
    if (is_readable(fd, address) && to_endpoint(sock, &peer, address, length)) {
        inside = inside_find_listener(throttle, &peer);
        inside_note_caller(throttle, inside, fd, &peer);
    }
    if (inside.pools != sock_route(sock)->inside.pools && descriptor_verify(fd, sock))
        turn_inside(sock, inside);
}

void peer_after_connect(struct sock *sock, int fd, const struct sockaddr *address, socklen_t length)
{
    struct endpoint peer;
    if (sock_is(sock, IS_TCP) && sock_route(sock)->inside.pools == 0 &&
        !sock_is(sock, HAS_DIALED | IS_ACCEPTED) && to_endpoint(sock, &peer, address, length))
        turn_inside(sock, inside_find_late_listener(&process.throttle, fd, &peer));
}

bool peer_before_listen(int fd)
{
    struct sock *sock = descriptor_expect_socket(fd);
    return sock != NULL && sock_is(sock, IS_TCP) && inside_note_if_bound(&process.throttle, fd);
}

void peer_place(struct sock *sock, int fd, int listener)
{
    if (sock_is(sock, IS_TCP) && sock_is(sock, IS_LISTENING))
        inside_note_listener(&process.throttle, fd);
    else if (sock_is(sock, IS_TCP))
        turn_inside(sock, inside_of(&process.throttle, fd, listener));
}

static void mark_for_totals(struct sock *sock, const struct endpoint *peer)
{
    for (int direction = UP; direction < DIRECTIONS; direction++)
        route_mark_peer(sock_route(sock), direction, peer->address, &sock->flow[direction].peer);
}

void peer_connect(struct sock *sock, const struct sockaddr *address, socklen_t length)
{
    struct endpoint peer;
    if (!sock_route(sock)->needs_peer) {
        if (to_endpoint(sock, &peer, address, length))
            mark_for_totals(sock, &peer);
        return;
    }
    if (to_endpoint(sock, &peer, address, length))
        settle_on(sock, &peer, sock_is(sock, IS_UDP) ? PEER_ROLE_UNKNOWN : PEER_IS_SERVER);
    else
        sock_set(sock, IS_CONNECTED, false);
}

// Of an inherited socket only the ports tell. In doubt it is a client's, so that it is limited.
void peer_discover(struct sock *sock, int fd)
{
    struct endpoint peer;
    struct endpoint local;
    enum peer_role role = PEER_IS_SERVER;
    if (!sock_route(sock)->needs_peer) {
        if (route_counts_peers(sock_route(sock)) &&
            kernel_socket_end(fd, SYS_getpeername, transport_of(sock), &peer))
            mark_for_totals(sock, &peer);
        return;
    }
    if (!kernel_socket_end(fd, SYS_getpeername, transport_of(sock), &peer)) {
        if (ask_whom_it_dials(sock, fd, &peer))
            settle_on(sock, &peer, role);
        return;
    }
    if (!sock_is(sock, HAS_DIALED) &&
        kernel_socket_end(fd, SYS_getsockname, transport_of(sock), &local)) {
        bool is_low = local.port < EPHEMERAL_PORT_MIN;
        bool peer_is_low = peer.port < EPHEMERAL_PORT_MIN;
        if (sock_is(sock, IS_ACCEPTED) || is_low || !peer_is_low)
            role = PEER_IS_CLIENT;
        if (sock_is(sock, IS_ACCEPTED) || (is_low && !peer_is_low))
            peer.port = local.port;
    }
    settle_on(sock, &peer, role);
}

bool peer_aim_up(struct sock *sock, int fd, const struct sockaddr *address, socklen_t length)
{
    struct endpoint peer;
    bool addressed = to_endpoint(sock, &peer, address, length);
    if (!addressed && !(sock_is(sock, HAS_STRAYED) &&
                        kernel_socket_end(fd, SYS_getpeername, transport_of(sock), &peer)))
        return true;
    if (!aim(sock, UP, &peer, PEER_ROLE_UNKNOWN))
        return false;
    if (sock_is(sock, IS_CONNECTED))
        sock_set(sock, HAS_STRAYED, addressed);
    return true;
}

bool peer_aim_down(struct sock *sock, const struct sockaddr *sender, socklen_t length)
{
    struct endpoint peer;
    return !to_endpoint(sock, &peer, sender, length) || aim(sock, DOWN, &peer, PEER_ROLE_UNKNOWN);
}

void peer_hear_names(const struct sock *sock, int fd)
{
    if (!sock_is(sock, ASKS_NAMES))
        return;
    process_lock();
    name_answer_peek(fd, false, shim_platform.now_ns);
    process_unlock();
}
