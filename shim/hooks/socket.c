// The calls that make a socket or change its state.
#include <netinet/in.h>
#include <string.h>

#include "shim/process/unlimited.h"
#include "shim/ready/watch.h"
#include "shim/socket/attempt.h"
#include "shim/socket/bypass.h"
#include "shim/socket/descriptor.h"
#include "shim/socket/fitting.h"
#include "shim/socket/peer.h"
#include "shim/socket/trace.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/state/say.h"
#include "shim/sys/real.h"

static uint32_t blocking_flag(int type)
{
    return type & SOCK_NONBLOCK ? IS_NONBLOCKING : 0;
}

HOOK int socket(int family, int type, int protocol)
{
    int fd = REAL(socket)(family, type, protocol);
    if (fd < 0)
        return fd;
    if (family == AF_INET || family == AF_INET6) {
        process_start();
        bypass_watch(descriptor_adopt(fd, sock_kind(family, type, protocol) | blocking_flag(type)));
    } else {
        descriptor_set_free(fd);
    }
    attempt_note_socket(fd, family, type);
    return fd;
}

static int accepted(int listener_fd, int fd, int flags)
{
    if (fd < 0)
        return fd;
    const struct sock *listener = descriptor_expect_socket(listener_fd);
    if (!listener || !descriptor_verify(listener_fd, listener)) {
        descriptor_forget(fd);
        return fd;
    }
    uint32_t inherited = LOAD_RELAXED(&listener->flags) & (SOCK_KIND | HAS_OWN_RCVBUF);
    struct sock *sock = descriptor_adopt(fd, inherited | IS_ACCEPTED | blocking_flag(flags));
    bypass_watch(sock);
    if (sock) {
        STORE_RELAXED(&sock->low_water, LOAD_RELAXED(&listener->low_water));
        peer_place(sock, fd, listener_fd);
        peer_discover(sock, fd);
        trace_socket(sock, fd, "accepted");
    }
    return fd;
}

HOOK int accept(int fd, ADDRESS_OUT address, socklen_t *length)
{
    return accepted(fd, REAL(accept)(fd, address, length), 0);
}

HOOK int accept4(int fd, ADDRESS_OUT address, socklen_t *length, int flags)
{
    return accepted(fd, REAL(accept4)(fd, address, length, flags), flags);
}

HOOK int listen(int fd, int backlog)
{
    bool is_placed = peer_before_listen(fd);
    int result = REAL(listen)(fd, backlog);
    struct sock *sock = result == 0 ? descriptor_socket(fd) : NULL;
    if (sock)
        sock_set(sock, IS_LISTENING, true);
    if (sock && !is_placed)
        peer_place(sock, fd, -1);
    return result;
}

HOOK int connect(int fd, ADDRESS_IN address, socklen_t length)
{
    process_start();
    peer_before_connect(fd, ADDRESS(address), length);
    fitting_before_connect(fd, ADDRESS(address), length);
    int result = attempt_connect(fd, ADDRESS(address), length);
    bool pending = attempt_is_pending(fd);
    if (result != 0 && errno != EINPROGRESS && errno != EINTR)
        return result;
    // Its transfers must now take the general path, which reports their outcome.
    if (pending && fdmap_slot(&descriptors, fd) && descriptor_is_free(fd))
        descriptor_forget(fd);
    struct sock *sock = descriptor_expect_socket(fd);
    if (sock) {
        peer_after_connect(sock, fd, ADDRESS(address), length);
        sock_set(sock, IS_LISTENING | IS_SHUT_FOR_WRITING | HAS_HELD_HANGUP, false);
        sock_set(sock, IS_CONNECTING, pending);
        sock_set(sock, HAS_DIALED, true);
        STORE_RELAXED(&sock->last_bytes, 0);
        peer_connect(sock, ADDRESS(address), length);
        trace_socket(sock, fd, "connecting");
    } else if (result == 0 && process_is_limiting()) {
        unlimited_warn_about_daemon(fd, ADDRESS(address), length);
    }
    return result;
}
#ifdef __GLIBC__
HOOK_ALIAS(__connect, connect);
#endif

HOOK int shutdown(int fd, int how)
{
    int result = REAL(shutdown)(fd, how);
    struct sock *sock = result == 0 && how != SHUT_RD ? descriptor_expect_socket(fd) : NULL;
    if (!sock || !descriptor_verify(fd, sock))
        return result;
    sock_set(sock, IS_SHUT_FOR_WRITING, true);
    // Whoever waits to send now has an error to collect.
    if (flow_is_waiting(&sock->flow[UP])) {
        process_lock();
        flow_cancel(&sock->flow[UP]);
        watches_on_funded(&sock->flow[UP]);
        process_unlock();
    }
    return result;
}

static int got_option(int result, int fd, int level, int name, void *value, const socklen_t *length)
{
    static _Atomic bool warned;
    if (result == 0 && level == IPPROTO_TCP && name == TCP_ZEROCOPY_RECEIVE)
        say_unlimited(&warned, "TCP_ZEROCOPY_RECEIVE", "the kernel maps its bytes");
    int error;
    if (result != 0 || level != SOL_SOCKET || name != SO_ERROR || *length != sizeof(error))
        return result;
    memcpy(&error, value, sizeof(error));
    struct sock *sock = descriptor_socket(fd);
    if (sock && error == 0) {
        error = sock_take_error(sock);
        memcpy(value, &error, sizeof(error));
    }
    if (attempt_is_pending(fd))
        attempt_note_error(fd, error);
    return result;
}

HOOK int getsockopt(int fd, int level, int name, void *value, socklen_t *length)
{
    int result = REAL(getsockopt)(fd, level, name, value, length);
    return got_option(result, fd, level, name, value, length);
}

static void note_low_water(struct sock *sock, int fd, const void *value)
{
    unsigned bytes;
    memcpy(&bytes, value, sizeof(bytes));
    int capped = kernel_socket_option(fd, SO_RCVLOWAT);
    // The kernel caps it at half the buffer, which must not be our doing.
    if ((unsigned)capped < bytes && fitting_end(sock, fd)) {
        KERNEL(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof(bytes));
        capped = kernel_socket_option(fd, SO_RCVLOWAT);
    }
    STORE_RELAXED(&sock->low_water, capped > 0 ? (unsigned)capped : bytes);
}

static int set_option(int result, int fd, int level, int name, const void *value)
{
    bool starts_tls = level == SOL_TLS && name == TLS_RX;
    bool sizes_buffer =
        level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_RCVBUFFORCE || name == SO_RCVLOWAT);
    struct sock *sock =
        result == 0 && (starts_tls || sizes_buffer) ? descriptor_expect_socket(fd) : NULL;
    if (sock && starts_tls) {
        sock_set(sock, RECEIVES_TLS, true);
        fitting_note_peek(sock, fd);
    } else if (sock && name == SO_RCVLOWAT) {
        note_low_water(sock, fd, value);
    } else if (sock) {
        fitting_leave_to_program(sock, fd);
    }
    return result;
}

HOOK int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
    return set_option(REAL(setsockopt)(fd, level, name, value, length), fd, level, name, value);
}

#if HAVE_TIME64
HOOK int __getsockopt64(int fd, int level, int name, void *value, socklen_t *length)
{
    int result = REAL(__getsockopt64)(fd, level, name, value, length);
    return got_option(result, fd, level, name, value, length);
}

HOOK int __setsockopt64(int fd, int level, int name, const void *value, socklen_t length)
{
    return set_option(REAL(__setsockopt64)(fd, level, name, value, length), fd, level, name, value);
}
#endif
