#include "core/os/nagle.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "core/os/kernel.h"
#include "core/os/tcp_info.h"

// On a longer path the holding is welcome: it fills packets, which spares a thin link their
// headers.
#define SHORT_PATH_US 1000

static bool is_off(int fd, int option)
{
    int value = 1;
    socklen_t length = sizeof(value);
    KERNEL(SYS_getsockopt, fd, IPPROTO_TCP, option, &value, &length);
    return value == 0;
}

void nagle_push(int fd)
{
    struct tcp_sample sample;
    if (!tcp_info_read(fd, &sample) || sample.unsent_bytes == 0 ||
        sample.least_round_trip_us > SHORT_PATH_US || !is_off(fd, TCP_NODELAY) ||
        !is_off(fd, TCP_CORK))
        return;
    // Turning the option on sends what is held.
    for (int on = 1; on >= 0; on--)
        KERNEL(SYS_setsockopt, fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}
