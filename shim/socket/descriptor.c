#include "shim/socket/descriptor.h"

#include "shim/socket/attempt.h"
#include "shim/socket/bypass.h"
#include "shim/socket/fitting.h"
#include "shim/socket/peer.h"
#include "shim/socket/tls.h"
#include "shim/socket/trace.h"
#include "shim/state/lock.h"
#include "shim/state/process.h"
#include "shim/state/say.h"
#include "shim/sys/inspect.h"
#include "shim/sys/sandbox.h"

const struct descriptor_listener *_Atomic descriptor_listener;
__attribute__((weak)) void (*descriptor_on_standard_socket)(void);

static bool concerns_listener(int fd)
{
    return descriptor_listener && descriptor_listener->concerns(fd);
}

// Records a free descriptor, unless something else was recorded meanwhile.
static struct sock *remember_free(int fd, uintptr_t entry)
{
    _Atomic uintptr_t *slot = fdmap_slot(&descriptors, fd);
    uintptr_t unknown = ENTRY_UNKNOWN;
    if (slot)
        atomic_compare_exchange_strong(slot, &unknown, entry);
    return NULL;
}

// Locked.
static void replace(int fd, struct sock *sock)
{
    _Atomic uintptr_t *slot = fdmap_slot(&descriptors, fd);
    // Another thread may have filled the entry, and watched it, since the caller looked.
    struct sock *present = entry_sock(fdmap_get(&descriptors, fd));
    if (present && present != sock && descriptor_listener)
        descriptor_listener->dropped(fd, false);
    if (sock)
        sock->references++;
    // Without a slot the reference is never returned, and the socket is found by inode each time.
    struct sock *old = slot ? entry_sock(atomic_exchange(slot, (uintptr_t)sock)) : NULL;
    if (sock && sock->references == 1)
        trace_socket(sock, fd, "opened");
    if (old && old->references == 1)
        trace_socket(old, fd, "closed");
    if (old)
        sock_release(old);
    if (sock && fd <= STDERR_FILENO && descriptor_on_standard_socket)
        descriptor_on_standard_socket();
}

static struct sock *create(uint32_t inode, uint32_t flags)
{
    static _Atomic bool warned;
    struct sock *sock = sock_create(inode, flags);
    if (!sock)
        say_unlimited(&warned, "a socket", "out of memory");
    return sock;
}

static struct sock *examine(int fd, uint32_t inode, int family)
{
    uint32_t flags =
        sock_kind(family, kernel_socket_option(fd, SO_TYPE), kernel_socket_option(fd, SO_PROTOCOL));
    flags |= kernel_socket_option(fd, SO_ACCEPTCONN) > 0 ? IS_LISTENING : 0;
    flags |= (flags & IS_TCP) && tls_is_attached(fd) ? RECEIVES_TLS : 0;
    struct sock *sock = create(inode, flags);
    if (sock) {
        sock_set_status(sock, kernel_file_flags(fd));
        STORE_RELAXED(&sock->low_water,
                      (uint32_t)max_i64(kernel_socket_option(fd, SO_RCVLOWAT), 0));
        peer_place(sock, fd, -1);
        peer_discover(sock, fd);
        fitting_take_over(sock, fd);
    }
    return sock;
}

static struct sock *classify_network_socket(int fd, uint32_t inode, int family)
{
    process_start();
    if (!process_is_throttling())
        return NULL;
    bool in_vfork_child = process_is_vfork_child();
    process_lock();
    struct sock *sock = inode ? sock_find(inode) : NULL;
    if (!in_vfork_child) {
        sock = sock ? sock : examine(fd, inode, family);
        replace(fd, sock);
    }
    process_unlock();
    return sock;
}

struct sock *descriptor_classify(int fd)
{
    uintptr_t entry = fdmap_get(&descriptors, fd);
    if (entry != ENTRY_UNKNOWN || fd < 0)
        return entry_sock(entry);
    if (process_has_started() && !process_is_throttling())
        return attempt_is_pending(fd) ? NULL : remember_free(fd, ENTRY_FREE);

    int64_t inode = kernel_socket_inode(fd);
    int family = inode == 0 ? -ENOTSOCK : kernel_socket_option(fd, SO_DOMAIN);
    if (family == AF_INET || family == AF_INET6)
        return classify_network_socket(fd, (uint32_t)max_i64(inode, 0), family);
    if (inode == -EBADF || process_is_vfork_child())
        return NULL;
    return remember_free(fd, family == -ENOTSOCK ? ENTRY_FILE : ENTRY_FREE);
}

struct sock *descriptor_expect_socket(int fd)
{
    if (fdmap_get(&descriptors, fd) == ENTRY_FILE)
        descriptor_forget(fd);
    return descriptor_socket(fd);
}

enum descriptor_state descriptor_check(int fd, const struct sock *sock, uint32_t known_inode)
{
    int64_t inode = kernel_socket_inode(fd);
    if (inode == KERNEL_FORBIDDEN || inode == known_inode)
        return DESCRIPTOR_SAME;
    if (entry_sock(fdmap_get(&descriptors, fd)) != sock ||
        LOAD_RELAXED(&sock->inode) != known_inode)
        return DESCRIPTOR_CLOSED;
    descriptor_forget(fd);
    return DESCRIPTOR_STALE;
}

bool descriptor_verify(int fd, const struct sock *sock)
{
    return descriptor_check(fd, sock, LOAD_RELAXED(&sock->inode)) == DESCRIPTOR_SAME;
}

static void renew_route(struct sock *sock, int fd)
{
    struct route *route = route_renew(sock_route(sock), &sock->flow[UP], &sock->flow[DOWN]);
    atomic_store_explicit(&sock->route, route, memory_order_release);
    sock_find_shortcuts(sock);
    if (!route->direction[UP].aimed)
        peer_discover(sock, fd);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        refiller_tell_funded(route->refiller, &sock->flow[direction]);
}

// All at once, since the others may never leave the fast path.
void descriptors_renew_routes(void)
{
    if (process_is_vfork_child())
        return;
    int saved_errno = errno;
    process_lock();
    for (int fd = 0; fd < LOAD_RELAXED(&descriptors.end); fd++) {
        struct sock *sock = entry_sock(fdmap_get(&descriptors, fd));
        if (sock && route_is_stale(sock_route(sock)))
            renew_route(sock, fd);
    }
    process_unlock();
    errno = saved_errno;
}

static void drop(int fd, bool still_open)
{
    uintptr_t entry = fdmap_get(&descriptors, fd);
    if (!entry_sock(entry) && !concerns_listener(fd)) {
        if (entry != ENTRY_UNKNOWN)
            atomic_compare_exchange_strong(fdmap_slot(&descriptors, fd), &entry, ENTRY_UNKNOWN);
        return;
    }
    if (process_is_vfork_child())
        return;
    process_lock();
    if (descriptor_listener)
        descriptor_listener->dropped(fd, still_open);
    replace(fd, NULL);
    process_unlock();
}

void descriptor_forget(int fd)
{
    drop(fd, false);
}

void descriptor_closing(int fd)
{
    if (fd == STDERR_FILENO)
        say_note_stderr(false);
    if (attempt_is_pending(fd))
        attempt_note_close(fd);
    struct sock *sock = entry_sock(fdmap_get(&descriptors, fd));
    if (sock)
        bypass_check(sock, fd);
    drop(fd, true);
}

void descriptors_closing(unsigned first, unsigned last)
{
    // Every number that anything is known about has had a slot here.
    unsigned end = (unsigned)max_i64(LOAD_RELAXED(&descriptors.end), STDERR_FILENO + 1);
    if (process_is_vfork_child())
        return;
    for (unsigned fd = first; fd < end && fd <= last; fd++)
        descriptor_closing((int)fd);
}

struct sock *descriptor_adopt(int fd, uint32_t flags)
{
    descriptor_forget(fd);
    if (!process_is_throttling() || process_is_vfork_child())
        return NULL;
    int64_t inode = kernel_socket_inode(fd);
    process_lock();
    struct sock *sock = create((uint32_t)max_i64(inode, 0), flags);
    replace(fd, sock);
    process_unlock();
    return sock;
}

void descriptor_set_free(int fd)
{
    descriptor_forget(fd);
    // Where the kernel can be asked, that is left until the first use, which may never come.
    if (!sandbox_allows(CALL_GETSOCKOPT) && !process_is_vfork_child())
        remember_free(fd, ENTRY_FREE);
}

void descriptor_copy(int from, int to)
{
    descriptor_forget(to);
    if (to == STDERR_FILENO)
        say_note_stderr(true);
    if (attempt_is_pending(from))
        attempt_note_dup(from);
    struct sock *sock = descriptor_socket(from);
    if ((!sock && !concerns_listener(from)) || process_is_vfork_child())
        return;
    process_lock();
    replace(to, entry_sock(fdmap_get(&descriptors, from)));
    if (descriptor_listener)
        descriptor_listener->copied(from, to);
    process_unlock();
}

// For a sandbox that forbids getsockopt. Among writable sockets, only TCP lacks POLLWRBAND; the
// rest are nearly always Unix sockets.
static void classify_by_polling(int fd)
{
    static _Atomic bool warned;
    int events = kernel_poll_now(fd, POLLOUT | POLLWRBAND);
    if (events < 0 || !(events & POLLOUT)) {
        say_unlimited(&warned, "a socket",
                      "it came into a seccomp sandbox that forbids asking what kind it is");
    } else if (!(events & POLLWRBAND)) {
        // If its mode cannot be asked either, a wait does less harm than an unexpected EAGAIN.
        descriptor_adopt(fd, sock_kind(AF_INET, SOCK_STREAM, 0));
    }
}

void descriptor_received(int fd)
{
    descriptor_forget(fd);
    if (!sandbox_allows(CALL_GETSOCKOPT) && kernel_socket_inode(fd) > 0)
        classify_by_polling(fd);
    else if (fd <= STDERR_FILENO)
        descriptor_socket(fd);
}
