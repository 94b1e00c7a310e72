#include "core/os/rcvbuf.h"

#include <linux/sock_diag.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "core/base/base.h"
#include "core/base/kernel_abi.h"
#include "core/base/limit.h"
#include "core/os/kernel.h"
#include "core/os/tcp_info.h"
#include "core/policy/endpoint.h"

#define DEFAULT_LARGEST_BYTES 212992
#define RECEIVE_LOCK 2

// Our sizes end in this byte, by which whoever inherits the socket tells them from a program's.
#define MARK 0xb7
#define MARK_STEP 256

uint64_t rcvbuf_largest_bytes(void)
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

static void set_option(int fd, int level, int name, int value)
{
    KERNEL(SYS_setsockopt, fd, level, name, &value, sizeof(value));
}

static void clamp_window(int fd, uint64_t bytes)
{
    set_option(fd, IPPROTO_TCP, TCP_WINDOW_CLAMP, (int)min_u64(bytes, INT32_MAX));
}

// The kernel doubles a buffer's size, and does not move the window's ceiling with it.
void rcvbuf_set(int fd, uint64_t bytes, bool grows)
{
    set_option(fd, SOL_SOCKET, SO_RCVBUF, (int)bytes);
    if (grows)
        clamp_window(fd, 2 * bytes);
}

void rcvbuf_unclamp(int fd)
{
    clamp_window(fd, (uint64_t)max_i64(kernel_socket_option(fd, SO_RCVBUF), DEFAULT_LARGEST_BYTES));
}

static enum rcvbuf_owner owner_of(int locks, int64_t size)
{
    if (locks >= 0 && !(locks & RECEIVE_LOCK))
        return RCVBUF_KERNELS;
    if (size / 2 % MARK_STEP == MARK)
        return RCVBUF_OURS;
    return locks < 0 ? RCVBUF_KERNELS : RCVBUF_PROGRAMS;
}

enum rcvbuf_owner rcvbuf_owner(int fd)
{
    return owner_of(kernel_socket_option(fd, SO_BUF_LOCK), kernel_socket_option(fd, SO_RCVBUF));
}

static uint64_t largest_size(void)
{
    return 2 * (rcvbuf_largest_bytes() - MARK_STEP);
}

static void set_size(int fd, uint64_t size)
{
    uint64_t bytes = min_u64(size, largest_size()) / 2;
    rcvbuf_set(fd, bytes + (MARK - bytes) % MARK_STEP, false);
}

// Past the cap on SO_RCVBUF. The kernel makes room for a low-water mark, and leaves it there.
void rcvbuf_grow(int fd, uint64_t bytes)
{
    int low_water = kernel_socket_option(fd, SO_RCVLOWAT);
    if (low_water < 0)
        return;
    set_option(fd, SOL_SOCKET, SO_RCVLOWAT, (int)min_u64(bytes, INT32_MAX));
    set_option(fd, SOL_SOCKET, SO_RCVLOWAT, low_water);
}

static void resize(int fd, const struct window_facts *facts, struct window_plan plan, int locks)
{
    if (!plan.is_last && plan.buffer_size <= largest_size()) {
        set_size(fd, plan.buffer_size);
        return;
    }
    if (locks & RECEIVE_LOCK)
        set_option(fd, SOL_SOCKET, SO_BUF_LOCK, locks & ~RECEIVE_LOCK);
    if (plan.buffer_size > facts->buffer_size)
        rcvbuf_grow(fd, plan.buffer_size);
}

// Before Linux 5.15 a size cannot be handed back. So it is set only where the cap leaves room for a
// quarter second of the whole rate, and ends as large as it may be.
static void resize_for_good(int fd, const struct window_facts *facts, struct window_plan plan)
{
    bool is_ours = owner_of(-1, (int64_t)facts->buffer_size) == RCVBUF_OURS;
    if (is_ours || (!plan.is_last && facts->rate / 4 <= rcvbuf_largest_bytes() &&
                    plan.buffer_size <= largest_size()))
        set_size(fd, plan.is_last ? largest_size() : plan.buffer_size);
}

// They would not fit a small buffer.
static bool has_large_loopback_segments(int fd)
{
    struct ifreq device = {.ifr_name = "lo"};
    return KERNEL(SYS_ioctl, fd, SIOCGIFMTU, &device) != 0 || device.ifr_mtu > ETH_DATA_LEN;
}

// Left locked, the buffer would also fix the window's scale, and so cap the connection for good.
bool rcvbuf_open_small(int fd, uint64_t bytes, const struct sockaddr *peer, size_t length)
{
    struct endpoint endpoint;
    if (!endpoint_from_sockaddr(&endpoint, peer, length, TRANSPORT_TCP) ||
        (address_is_loopback(endpoint.address) && has_large_loopback_segments(fd)))
        return false;
    int locks = kernel_socket_option(fd, SO_BUF_LOCK);
    if (locks < 0 || (locks & RECEIVE_LOCK))
        return false;
    rcvbuf_set(fd, bytes, false);
    set_option(fd, SOL_SOCKET, SO_BUF_LOCK, locks);
    return true;
}

static bool gather(int fd, struct window_facts *facts)
{
    int unread = kernel_unread_bytes(fd);
    uint32_t memory[SK_MEMINFO_RCVBUF + 1] = {0};
    socklen_t length = sizeof(memory);
    if (unread < 0 || !tcp_info_read(fd, &facts->tcp) ||
        KERNEL(SYS_getsockopt, fd, SOL_SOCKET, SO_MEMINFO, memory, &length) != 0)
        return false;
    facts->unread_bytes = min_u64((uint64_t)unread, facts->tcp.received_bytes);
    facts->buffer_size = memory[SK_MEMINFO_RCVBUF];
    facts->buffer_used = memory[SK_MEMINFO_RMEM_ALLOC];
    return true;
}

enum rcvbuf_owner rcvbuf_fit(int fd, struct window *window, uint64_t rate, uint64_t least_bytes,
                             int64_t now_ns)
{
    struct window_facts facts = {.now_ns = now_ns, .rate = rate, .least_bytes = least_bytes};
    if (rate == RATE_PAUSED)
        return RCVBUF_OURS;
    int locks = kernel_socket_option(fd, SO_BUF_LOCK);
    // A socket that cannot be asked is not asked again.
    if (!gather(fd, &facts))
        return RCVBUF_PROGRAMS;
    if (owner_of(locks, (int64_t)facts.buffer_size) == RCVBUF_PROGRAMS) {
        if (LOAD_RELAXED(&window->looked_ns) != 0)
            rcvbuf_unclamp(fd);
        return RCVBUF_PROGRAMS;
    }
    struct window_plan plan = window_look(window, &facts);
    if (locks >= 0)
        resize(fd, &facts, plan, locks);
    else
        resize_for_good(fd, &facts, plan);
    // Every time, because the kernel overwrites it as it learns about the connection.
    clamp_window(fd, plan.flight_bytes);
    return plan.is_last ? RCVBUF_KERNELS : RCVBUF_OURS;
}
