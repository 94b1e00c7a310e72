// Connected sockets on loopback, and the bytes that scenarios move over them.
#ifndef TEST_SHIM_SCENARIO_LINK_H
#define TEST_SHIM_SCENARIO_LINK_H

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "test/shim/scenario/kernel.h"
#include "test/shim/scenario/pace.h"

// Fits a socket's buffers, so the far end can send it all beforehand or read it all afterwards.
#define AMOUNT 28000
// A datagram that waits for hundreds of milliseconds, with nothing sent meanwhile.
#define LONG_WAIT_BYTES 60000

static char payload[256 * 1024];
static char received[sizeof payload];

__attribute__((constructor)) static void fill_payload(void)
{
    struct prng prng = {1};
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (char)('a' + prng_below(&prng, 26));
}

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t length;
};

static inline struct address address_of(int fd)
{
    struct address address = {.length = sizeof address.v6};
    CHECK_EQ(getsockname(fd, &address.any, &address.length), 0);
    return address;
}

static inline int bound_socket(int family, int type)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = socket(family, type, 0);

    if (family == AF_INET)
        CHECK_EQ(bind(fd, (struct sockaddr *)&v4, sizeof v4), 0);
    else if (bind(fd, (struct sockaddr *)&v6, sizeof v6) != 0) {
        skip_if_refused(kernel(SYS_bind, kernel(SYS_socket, family, type, 0), &v6, sizeof v6),
                        "loopback has no IPv6 address");
        CHECK(!"a socket can be bound");
    }
    return fd;
}

static inline int listening_socket(int family)
{
    int fd = bound_socket(family, SOCK_STREAM);
    CHECK_EQ(listen(fd, 16), 0);
    return fd;
}

static inline void connect_to(int fd, int other)
{
    struct address address = address_of(other);
    CHECK_EQ(connect(fd, &address.any, address.length), 0);
}

static inline void set_option(int fd, int level, int name, int value)
{
    CHECK_EQ(setsockopt(fd, level, name, &value, sizeof value), 0);
}

static inline void set_timeout(int fd, int name, long timeout_ms)
{
    struct timeval time = {timeout_ms / 1000, timeout_ms % 1000 * 1000};
    CHECK_EQ(setsockopt(fd, SOL_SOCKET, name, &time, sizeof time), 0);
}

static inline void set_nonblocking(int fd)
{
    CHECK_EQ(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
}

// Two connected sockets on loopback. The near one is under test.
struct link {
    int near;
    int far;
};

static inline struct link open_link(int family, int type)
{
    struct link link = {.near = bound_socket(family, type)};

    if (type == SOCK_DGRAM) {
        link.far = bound_socket(family, type);
        connect_to(link.near, link.far);
        connect_to(link.far, link.near);
        return link;
    }
    int listener = listening_socket(family);
    connect_to(link.near, listener);
    link.far = (int)kernel(SYS_accept4, listener, NULL, NULL, 0);
    set_option(link.near, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(link.far, IPPROTO_TCP, TCP_NODELAY, 1);
    close(listener);
    return link;
}

static inline struct link tcp_link(void)
{
    return open_link(AF_INET, SOCK_STREAM);
}

static inline struct link udp_link(void)
{
    return open_link(AF_INET, SOCK_DGRAM);
}

// As most programs make one: with no option set, and both ends through the hooks.
static inline struct link plain_link(void)
{
    int listener = listening_socket(AF_INET);
    struct link link = {.near = socket(AF_INET, SOCK_STREAM, 0)};
    connect_to(link.near, listener);
    link.far = accept(listener, NULL, NULL);
    close(listener);
    return link;
}

static inline void need_fast_open(void)
{
    char setting[16] = "";
    int fd = open("/proc/sys/net/ipv4/tcp_fastopen", O_RDONLY);
    kernel(SYS_read, fd, setting, sizeof setting - 1);
    close(fd);
    if (strtol(setting, NULL, 10) % 2 == 0)
        check_skip("TCP Fast Open is turned off");
}

static inline int unread_bytes(int fd)
{
    int bytes = -1;
    CHECK_EQ(ioctl(fd, FIONREAD, &bytes), 0);
    return bytes;
}

// Waits until the kernel itself reports one of the events.
static inline void await_kernel(int fd, short events)
{
    struct pollfd entry = {fd, events, 0};
    long timeout[2] = {STALL_MS / 1000, 0};
    CHECK_EQ(kernel(SYS_ppoll, &entry, 1, timeout, NULL, 0), 1);
}

// Sends a stretch of the payload, unlimited.
static inline void feed(int fd, long offset, long size)
{
    CHECK_EQ(kernel(SYS_write, fd, payload + offset, size), size);
}

// Receives into `received`, unlimited.
static inline void collect(int fd, long size)
{
    for (long done = 0, got = 0; done < size; done += got) {
        await_kernel(fd, POLLIN);
        got = kernel(SYS_read, fd, received + done, size - done);
        CHECK_GT(got, 0);
    }
}

static inline bool received_payload(long size)
{
    return memcmp(received, payload, size) == 0;
}

static inline void expect_payload(int fd, long size)
{
    collect(fd, size);
    CHECK(received_payload(size));
}

static inline void expect_silence(int fd)
{
    CHECK_FAILS(kernel(SYS_recvfrom, fd, received, 1, MSG_DONTWAIT, NULL, NULL), EAGAIN);
}

static inline void reset_link(struct link link)
{
    struct linger abortive = {1, 0};
    CHECK_EQ(setsockopt(link.far, SOL_SOCKET, SO_LINGER, &abortive, sizeof abortive), 0);
    close(link.far);
    await_kernel(link.near, POLLERR);
}

#define CHECK_LIMITED(fd) check_limited(__FILE__, __LINE__, fd)

static inline void check_limited(const char *file, int line, int fd)
{
    int64_t start_ms = now_ms();
    check_order(file, line, "all is written", write(fd, payload, AMOUNT), AMOUNT, CHECK_EQUAL);
    check_took(file, line, start_ms, shortest_ms(AMOUNT), longest_ms(AMOUNT));
}

static inline void expect_limited_upload(int fd, int far)
{
    CHECK_LIMITED(fd);
    expect_payload(far, AMOUNT);
}

static inline void *send_for_ever(void *fd)
{
    while (send((int)(intptr_t)fd, payload, LONG_WAIT_BYTES, MSG_NOSIGNAL) > 0)
        ;
    return NULL;
}

static inline int payload_file(void)
{
    int fd = (int)kernel(SYS_memfd_create, "payload", 0);
    feed(fd, 0, sizeof payload);
    CHECK_EQ(lseek(fd, 0, SEEK_SET), 0);
    return fd;
}

#endif
