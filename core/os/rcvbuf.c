#include "core/os/rcvbuf.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "core/base/base.h"
#include "core/base/kernel_abi.h"
#include "core/base/limit.h"
#include "core/os/kernel.h"

#define SMALLEST_BYTES (64 * 1024) // under this, loopback stalls
#define DEFAULT_LARGEST_BYTES 212992

#define RECEIVE_LOCK 2

static uint64_t size_at(uint8_t step)
{
    uint64_t size = SMALLEST_BYTES;
    while (--step > 0)
        size += size / 4;
    return size;
}

static bool is_a_size(uint8_t step)
{
    return step != RCVBUF_UNTOUCHED && step < RCVBUF_LEFT_TO_KERNEL;
}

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

uint8_t rcvbuf_step_for(uint8_t step, uint64_t rate, uint64_t least_bytes)
{
    if (step == RCVBUF_PROGRAMS_OWN || rate == RATE_PAUSED)
        return step != RCVBUF_UNTOUCHED ? step : 1;
    uint64_t wanted = max_u64(max_u64(rate / 4, least_bytes), SMALLEST_BYTES);
    if (rate == RATE_UNLIMITED || wanted > rcvbuf_largest_bytes())
        return RCVBUF_LEFT_TO_KERNEL;
    for (step = 1; size_at(step) < wanted;)
        step++;
    return step;
}

static void set_option(int fd, int level, int name, int value)
{
    KERNEL(SYS_setsockopt, fd, level, name, &value, sizeof(value));
}

// The kernel doubles a buffer's size, and does not move the window's ceiling with it.
static void clamp_window(int fd, uint64_t bytes)
{
    set_option(fd, IPPROTO_TCP, TCP_WINDOW_CLAMP, (int)min_u64(2 * bytes, INT32_MAX));
}

void rcvbuf_set(int fd, uint64_t bytes, bool grows)
{
    set_option(fd, SOL_SOCKET, SO_RCVBUF, (int)bytes);
    if (grows)
        clamp_window(fd, bytes);
}

bool rcvbuf_is_locked(int fd)
{
    int locks = kernel_socket_option(fd, SO_BUF_LOCK);
    return locks > 0 && (locks & RECEIVE_LOCK);
}

// Before Linux 5.14 it cannot be handed back, and stays as large as it may be.
static void hand_back(int fd)
{
    rcvbuf_set(fd, rcvbuf_largest_bytes(), true);
    int locks = kernel_socket_option(fd, SO_BUF_LOCK);
    if (locks >= 0)
        set_option(fd, SOL_SOCKET, SO_BUF_LOCK, locks & ~RECEIVE_LOCK);
}

// A buffer that shrinks under the window already offered drops segments, and the sender then backs
// off for seconds. So only the window shrinks.
static void resize(int fd, uint64_t bytes, bool grows)
{
    uint64_t present = (uint64_t)max_i64(kernel_socket_option(fd, SO_RCVBUF), 0) / 2;
    if (present <= rcvbuf_largest_bytes())
        rcvbuf_set(fd, max_u64(bytes, present), false);
    if (grows || present > bytes)
        clamp_window(fd, bytes);
}

uint8_t rcvbuf_move(int fd, uint8_t from, uint8_t to)
{
    if (from == to)
        return to;
    if (!is_a_size(from) && rcvbuf_is_locked(fd))
        return RCVBUF_PROGRAMS_OWN;
    if (is_a_size(to))
        resize(fd, size_at(to), to > max_u64(from, 1));
    else if (is_a_size(from))
        hand_back(fd);
    return to;
}
