#include "shim/socket/rcvbuf.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "shim/socket/descriptor.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"

#define DEFAULT_LARGEST_BYTES 212992

#ifndef SO_BUF_LOCK
#define SO_BUF_LOCK 72
#endif
#define RCVBUF_IS_LOCKED 2

// A sock's rcvbuf_step. Steps from 1 up are sizes, each a quarter larger than the last, so that a
// limit that keeps changing a little costs no system calls.
enum {
    NEVER_FITTED = 0,
    LEFT_TO_KERNEL = UINT8_MAX
};

static uint64_t size_at(uint8_t step)
{
    uint64_t size = receive_buffer_for(1);
    while (--step > 0)
        size += size / 4;
    return size;
}

// The kernel silently caps SO_RCVBUF at this, though it grows buffers of its own far beyond.
static uint64_t largest_size(void)
{
    static uint64_t largest;
    char text[24];
    if (!largest && kernel_read_file("/proc/sys/net/core/rmem_max", text, sizeof(text))) {
        for (const char *digit = text; *digit >= '0' && *digit <= '9'; digit++)
            largest = largest * 10 + (uint64_t)(*digit - '0');
    }
    if (!largest)
        largest = DEFAULT_LARGEST_BYTES;
    return largest;
}

static uint8_t step_for(const struct sock *sock)
{
    uint64_t rate = chain_rate(flow_chain(&sock->flow[DOWN]));
    if (rate == RATE_PAUSED)
        return sock->rcvbuf_step ? sock->rcvbuf_step : 1;
    uint64_t wanted = max_u64(receive_buffer_for(rate), 2ULL * LOAD_RELAXED(&sock->low_water));
    for (uint8_t step = 1; rate != RATE_UNLIMITED && size_at(step) <= largest_size(); step++) {
        if (size_at(step) >= wanted)
            return step;
    }
    return LEFT_TO_KERNEL;
}

static void set_option(int fd, int level, int name, int value)
{
    KERNEL(SYS_setsockopt, fd, level, name, &value, sizeof(value));
}

// The kernel doubles the size, and does not raise the window's ceiling with it.
static void set_size(int fd, uint64_t size, bool grows)
{
    set_option(fd, SOL_SOCKET, SO_RCVBUF, (int)size);
    if (grows)
        set_option(fd, IPPROTO_TCP, TCP_WINDOW_CLAMP, (int)min_u64(2 * size, INT32_MAX));
}

// Locked.
static void fit(struct sock *sock, int fd)
{
    uint8_t before = sock->rcvbuf_step;
    uint8_t step = step_for(sock);
    if (step == before || sock_is(sock, HAS_OWN_RCVBUF) || !descriptor_verify(fd, sock))
        return;
    bool ours = before != NEVER_FITTED && before != LEFT_TO_KERNEL;
    int locks = kernel_socket_option(fd, SO_BUF_LOCK);
    sock->rcvbuf_step = step;
    if (!ours && locks > 0 && (locks & RCVBUF_IS_LOCKED)) {
        sock_set(sock, HAS_OWN_RCVBUF, true);
    } else if (step != LEFT_TO_KERNEL) {
        set_size(fd, size_at(step), step > max_u64(before, 1));
    } else if (ours) {
        // Before Linux 5.14 it cannot be handed back, and stays as large as it may be.
        set_size(fd, largest_size(), true);
        if (locks >= 0)
            set_option(fd, SOL_SOCKET, SO_BUF_LOCK, locks & ~RCVBUF_IS_LOCKED);
    }
}

void rcvbuf_fit(struct sock *sock, int fd)
{
    if (process.settings.keep_rcvbuf || !sock_is(sock, IS_TCP) ||
        sock_is(sock, HAS_OWN_RCVBUF | HAS_FITTED_RCVBUF))
        return;
    sock_set(sock, HAS_FITTED_RCVBUF, true);
    rcvbuf_refit(sock, fd);
}

void rcvbuf_refit(struct sock *sock, int fd)
{
    if (!sock_is(sock, HAS_FITTED_RCVBUF))
        return;
    process_lock();
    fit(sock, fd);
    process_unlock();
}

void rcvbuf_follow_changes(void)
{
    static _Atomic uint32_t followed;
    uint32_t changes = LOAD_RELAXED(&process.throttle.refiller.changes);
    if (LIKELY(LOAD_RELAXED(&followed) == changes) || process_is_borrowed())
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
