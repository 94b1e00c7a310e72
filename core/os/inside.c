#include "core/os/inside.h"

#include "core/os/kernel.h"
#include "core/os/netlink.h"

#define EVERY_POOL UINT8_MAX

// Beside the numbers of ports.
#define PORT_UNKNOWN 65536
#define SOME_PORT 65537

// So that calls to many ports cannot push out the marks of listeners.
static uint64_t group_of(uint16_t port)
{
    return 1 + port % 61;
}

static uint32_t job_in(const struct pool_view *view)
{
    return view->shared && view->job.share.job != NULL && view->job.record == view->job.share.job
               ? LOAD_RELAXED(&view->job.record->id)
               : 0;
}

static uint8_t pools_with_job(const struct throttle *throttle)
{
    unsigned pools = 0;
    for (unsigned i = 0; i < throttle->pool_count; i++)
        pools |= (unsigned)(job_in(&throttle->pools[i]) != 0) << i;
    return (uint8_t)pools;
}

// Those among `pools` that have the mark.
static uint8_t marked_in(struct throttle *throttle, uint8_t pools, enum mark_kind kind,
                         uint64_t value)
{
    unsigned found = 0;
    for (unsigned i = 0; i < throttle->pool_count && value != 0; i++) {
        struct pool_view *view = &throttle->pools[i];
        if (pools >> i & 1 && job_in(view) != 0 &&
            marks_have(&view->pool_state->marks, job_in(view), kind, value))
            found |= 1U << i;
    }
    return (uint8_t)found;
}

static void mark(struct throttle *throttle, uint8_t pools, enum mark_kind kind, uint64_t value)
{
    for (unsigned i = 0; i < throttle->pool_count && value != 0; i++) {
        struct pool_view *view = &throttle->pools[i];
        if (pools >> i & 1 && job_in(view) != 0)
            marks_add(&view->pool_state->marks, job_in(view), kind, value);
    }
}

bool inside_is_possible(const struct throttle *throttle)
{
    return pools_with_job(throttle) != 0;
}

static bool note_listener(struct throttle *throttle, int fd, bool may_be_unbound)
{
    struct endpoint local;
    if (!inside_is_possible(throttle) ||
        !kernel_socket_end(fd, SYS_getsockname, TRANSPORT_TCP, &local) ||
        (local.port == 0 && !may_be_unbound))
        return false;
    mark(throttle, EVERY_POOL, MARK_LISTENER, kernel_socket_cookie(fd));
    mark(throttle, EVERY_POOL, MARK_PORT, local.port != 0 ? local.port : PORT_UNKNOWN);
    mark(throttle, EVERY_POOL, MARK_PORT, SOME_PORT);
    return true;
}

void inside_note_listener(struct throttle *throttle, int fd)
{
    note_listener(throttle, fd, true);
}

bool inside_note_if_bound(struct throttle *throttle, int fd)
{
    return note_listener(throttle, fd, false);
}

static bool has_ever_listened(struct throttle *throttle)
{
    return marked_in(throttle, EVERY_POOL, MARK_PORT, SOME_PORT) != 0;
}

static bool is_this_machine(const uint8_t address[16])
{
    struct kernel_route route;
    return address_is_loopback(address) || (netlink_route_to(address, &route) && route.is_local);
}

// Another program may have the port by now, so the kernel is asked who would answer.
struct inside inside_find_listener(struct throttle *throttle, const struct endpoint *peer)
{
    struct endpoint from = *peer;
    uint8_t pools = marked_in(throttle, EVERY_POOL, MARK_PORT, peer->port) |
                    marked_in(throttle, EVERY_POOL, MARK_PORT, PORT_UNKNOWN);
    if (pools == 0 || !is_this_machine(peer->address))
        return (struct inside){0};
    from.port = 0;
    return (struct inside){
        .pools = marked_in(throttle, pools, MARK_LISTENER, netlink_receiver(&from, peer))};
}

void inside_note_caller(struct throttle *throttle, struct inside inside, int fd,
                        const struct endpoint *peer)
{
    if (inside.pools == 0 && (!address_is_loopback(peer->address) || !inside_is_possible(throttle)))
        return;
    uint64_t cookie = kernel_socket_cookie(fd);
    mark(throttle, EVERY_POOL, MARK_CALLED, group_of(peer->port));
    mark(throttle, EVERY_POOL, MARK_CALLER, cookie);
    mark(throttle, inside.pools, MARK_ANSWERED, cookie);
}

// A listener that is gone by now has accepted the connection, and has said so.
struct inside inside_find_late_listener(struct throttle *throttle, int fd,
                                        const struct endpoint *peer)
{
    if (!address_is_loopback(peer->address) ||
        marked_in(throttle, EVERY_POOL, MARK_PORT, peer->port) == 0)
        return (struct inside){0};
    uint64_t cookie = kernel_socket_cookie(fd);
    mark(throttle, inside_find_listener(throttle, peer).pools, MARK_ANSWERED, cookie);
    return (struct inside){.pools = marked_in(throttle, EVERY_POOL, MARK_ANSWERED, cookie)};
}

// A server that the job never calls is spared the question about each of its clients.
struct inside inside_of(struct throttle *throttle, int fd, int listener)
{
    struct endpoint local;
    struct endpoint peer;
    if (!inside_is_possible(throttle) || (listener < 0 && !has_ever_listened(throttle)) ||
        !kernel_socket_end(fd, SYS_getsockname, TRANSPORT_TCP, &local))
        return (struct inside){0};
    if (listener >= 0 &&
        marked_in(throttle, EVERY_POOL, MARK_PORT, local.port) != pools_with_job(throttle))
        inside_note_listener(throttle, listener);
    uint8_t pools =
        listener < 0 ? marked_in(throttle, EVERY_POOL, MARK_ANSWERED, kernel_socket_cookie(fd)) : 0;
    if (pools != 0)
        return (struct inside){.pools = pools};
    pools = marked_in(throttle, EVERY_POOL, MARK_CALLED, group_of(local.port));
    uint64_t caller = pools != 0 && kernel_socket_end(fd, SYS_getpeername, TRANSPORT_TCP, &peer)
                          ? netlink_receiver(&local, &peer)
                          : 0;
    pools = marked_in(throttle, pools, MARK_CALLER, caller);
    mark(throttle, pools, MARK_ANSWERED, caller);
    return (struct inside){.pools = pools, .is_accepted = pools != 0};
}
