#include "cli/sys/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/sys/clock.h"
#include "core/base/limit.h"

#define MAPPED_PREFIX_BYTES 12

socklen_t address_size(const union address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

// Both families keep the port in the same place.
uint16_t address_port(const union address *address)
{
    return ntohs(address->v4.sin_port);
}

void address_set_port(union address *address, uint16_t port)
{
    address->v4.sin_port = htons(port);
}

bool address_is_wildcard(const union address *address)
{
    if (address->any.sa_family == AF_INET)
        return address->v4.sin_addr.s_addr == INADDR_ANY;
    return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

union address address_unmapped(const union address *address)
{
    if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
        return *address;
    union address plain = {.v4 = {.sin_family = AF_INET, .sin_port = address->v6.sin6_port}};
    memcpy(&plain.v4.sin_addr, address->v6.sin6_addr.s6_addr + MAPPED_PREFIX_BYTES,
           sizeof plain.v4.sin_addr);
    return plain;
}

union address address_mapped(const union address *address)
{
    if (address->any.sa_family != AF_INET)
        return *address;
    union address mapped = {.v6 = {.sin6_family = AF_INET6, .sin6_port = address->v4.sin_port}};
    uint8_t *tail = mapped.v6.sin6_addr.s6_addr + MAPPED_PREFIX_BYTES;
    tail[-2] = tail[-1] = 0xff;
    memcpy(tail, &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return mapped;
}

union address address_as_destination(const union address *address)
{
    union address plain = address_unmapped(address);
    if (plain.any.sa_family == AF_INET && address_is_wildcard(&plain))
        plain.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else if (plain.any.sa_family == AF_INET6 && address_is_wildcard(&plain))
        plain.v6.sin6_addr = in6addr_loopback;
    return plain;
}

bool family_is_local(int family)
{
    return family <= AF_UNSPEC || family == AF_UNIX || family == AF_NETLINK || family == AF_ALG ||
           family == AF_KEY;
}

enum socket_kind socket_kind(int fd)
{
    int family = socket_get(fd, SOL_SOCKET, SO_DOMAIN);
    if (family_is_local(family))
        return SOCKET_LOCAL;
    if ((family != AF_INET && family != AF_INET6) ||
        socket_get(fd, SOL_SOCKET, SO_TYPE) == SOCK_RAW)
        return SOCKET_OTHER;
    switch (socket_get(fd, SOL_SOCKET, SO_PROTOCOL)) {
    case IPPROTO_TCP:
        return SOCKET_TCP;
    case IPPROTO_MPTCP:
        return SOCKET_MPTCP;
    case IPPROTO_UDP:
        return SOCKET_UDP;
    default:
        return SOCKET_OTHER;
    }
}

int socket_get(int fd, int level, int name)
{
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(fd, level, name, &value, &size) == 0 ? value : -1;
}

bool socket_set(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static uint64_t get_cookie(int fd, int name)
{
    uint64_t cookie = 0;
    socklen_t size = sizeof cookie;
    return getsockopt(fd, SOL_SOCKET, name, &cookie, &size) == 0 ? cookie : 0;
}

uint64_t socket_cookie(int fd)
{
    return get_cookie(fd, SO_COOKIE);
}

uint64_t socket_namespace(int fd)
{
    return get_cookie(fd, SO_NETNS_COOKIE);
}

static uint64_t own_namespace;

void sockets_note_own_namespace(int own)
{
    own_namespace = socket_namespace(own);
}

bool socket_is_in_own_namespace(int fd)
{
    return socket_namespace(fd) == own_namespace;
}

uint32_t socket_inode(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? (uint32_t)status.st_ino : 0;
}

bool socket_local_address(int fd, union address *address)
{
    socklen_t size = sizeof *address;
    memset(address, 0, sizeof *address);
    return getsockname(fd, &address->any, &size) == 0;
}

// Unlike getpeername, it answers for a connection that is still opening or was just reset.
bool socket_peer_address(int fd, union address *address)
{
    socklen_t size = sizeof *address;
    memset(address, 0, sizeof *address);
    // Under another relay, only getpeername gives the real peer.
    if (getpeername(fd, &address->any, &size) == 0)
        return true;
    size =
        socket_get(fd, SOL_SOCKET, SO_DOMAIN) == AF_INET ? sizeof address->v4 : sizeof address->v6;
    return getsockopt(fd, SOL_SOCKET, SO_PEERNAME, address, &size) == 0;
}

int socket_tcp_state(int fd)
{
    uint8_t state = 0; // the first field of struct tcp_info
    socklen_t size = sizeof state;
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &state, &size);
    return state;
}

// A socket that is closed without an error has had the peer's end, unless another has taken that.
bool socket_has_ended(int fd)
{
    struct pollfd ask = {.fd = fd, .events = POLLRDHUP};
    return poll(&ask, 1, 0) == 1 && (ask.revents & (POLLRDHUP | POLLERR)) == POLLRDHUP;
}

bool socket_blocks(int fd)
{
    return !(fcntl(fd, F_GETFL) & O_NONBLOCK);
}

static int count_bytes(int fd, unsigned long request)
{
    int bytes = 0;
    return ioctl(fd, request, &bytes) == 0 ? bytes : 0;
}

int socket_unread_bytes(int fd)
{
    return count_bytes(fd, SIOCINQ);
}

int socket_unacknowledged_bytes(int fd)
{
    return count_bytes(fd, SIOCOUTQ);
}

int socket_unsent_bytes(int fd)
{
    return count_bytes(fd, SIOCOUTQNSD);
}

int64_t socket_deadline_ns(int fd, int name)
{
    struct timeval timeout = {0};
    socklen_t size = sizeof timeout;
    getsockopt(fd, SOL_SOCKET, name, &timeout, &size);
    if ((timeout.tv_sec == 0 && timeout.tv_usec == 0) || timeout.tv_sec >= INT32_MAX)
        return NEVER_NS;
    return clock_now_ns() + timeout.tv_sec * NS_PER_S + timeout.tv_usec * INT64_C(1000);
}

struct linger socket_linger(int fd)
{
    struct linger linger = {0};
    socklen_t size = sizeof linger;
    getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &size);
    return linger;
}

void socket_reset_on_close(int fd, bool reset)
{
    struct linger linger = {.l_onoff = reset};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

void socket_prepare_for_relay(int fd)
{
    socket_reset_on_close(fd, true);
    socket_set(fd, SOL_SOCKET, SO_OOBINLINE, 1);
}

void close_and_clear(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}
