#include "shim/socket/fitting.h"

#include "core/os/rcvbuf.h"
#include "shim/socket/descriptor.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"

// Locked.
static void fit(struct sock *sock, int fd)
{
    uint8_t step = rcvbuf_step_for(sock->rcvbuf_step, chain_rate(flow_chain(&sock->flow[DOWN])),
                                   2ULL * LOAD_RELAXED(&sock->low_water));
    if (step != sock->rcvbuf_step && !sock_is(sock, HAS_OWN_RCVBUF) && descriptor_verify(fd, sock))
        sock->rcvbuf_step = rcvbuf_move(fd, sock->rcvbuf_step, step);
}

void fitting_begin(struct sock *sock, int fd)
{
    if (process.settings.keep_rcvbuf || !sock_is(sock, IS_TCP) ||
        sock_is(sock, HAS_OWN_RCVBUF | HAS_FITTED_RCVBUF))
        return;
    sock_set(sock, HAS_FITTED_RCVBUF, true);
    fitting_renew(sock, fd);
}

void fitting_renew(struct sock *sock, int fd)
{
    if (!sock_is(sock, HAS_FITTED_RCVBUF))
        return;
    process_lock();
    fit(sock, fd);
    process_unlock();
}

void fitting_follow_changes(void)
{
    static _Atomic uint32_t followed;
    uint32_t changes = LOAD_RELAXED(&process.throttle.refiller.changes);
    if (LIKELY(LOAD_RELAXED(&followed) == changes) || process_is_vfork_child())
        return;
    STORE_RELAXED(&followed, changes);
    process_lock();
    for (int fd = fdmap_next(&descriptors, 0); fd >= 0; fd = fdmap_next(&descriptors, fd + 1)) {
        struct sock *sock = entry_sock(fdmap_get(&descriptors, fd));
        if (sock && sock_is(sock, HAS_FITTED_RCVBUF))
            fit(sock, fd);
    }
    process_unlock();
}
