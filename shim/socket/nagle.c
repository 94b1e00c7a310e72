#include "shim/socket/nagle.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "shim/sys/kernel_call.h"

// On a longer path the holding is welcome: it fills packets, which spares a thin link their
// headers.
#define SHORT_PATH_US 1000

// The kernel's struct tcp_info, as far as it is needed. libc's stops short of these.
struct connection_info {
    uint32_t earlier[36];
    uint32_t unsent_bytes;
    uint32_t least_round_trip_us;
};

static bool is_off(int fd, int option)
{
    int value = 1;
    socklen_t length = sizeof(value);
    KERNEL(SYS_getsockopt, fd, IPPROTO_TCP, option, &value, &length);
    return value == 0;
}

void nagle_push(const struct sock *sock, int fd)
{
    struct connection_info info = {0};
    socklen_t length = sizeof(info);
    if (!sock_is(sock, IS_TCP) ||
        KERNEL(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0 ||
        info.unsent_bytes == 0 || info.least_round_trip_us > SHORT_PATH_US ||
        !is_off(fd, TCP_NODELAY) || !is_off(fd, TCP_CORK))
        return;
    // Turning the option on sends what is held.
    for (int on = 1; on >= 0; on--)
        KERNEL(SYS_setsockopt, fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}
