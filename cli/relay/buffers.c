#include "cli/relay/buffers.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/relay/options.h"

// What a program has written and the relay has not yet sent: a twentieth of a second's worth.
#define INNER_BUFFERS_PER_S 20
#define INNER_MIN_BYTES 2048
#define INNER_MAX_BYTES (1024 * 1024)

static bool keep_rcvbuf;
static uint64_t largest_bytes = 212992; // net.core.rmem_max

void buffers_open(const struct settings *settings)
{
    char number[24];
    FILE *limit = fopen("/proc/sys/net/core/rmem_max", "re");
    keep_rcvbuf = settings->keep_rcvbuf;
    if (!limit)
        return;
    if (fgets(number, sizeof number, limit))
        largest_bytes = strtoull(number, NULL, 10);
    fclose(limit);
}

// The window does not follow a buffer that grows.
static void resize(const struct end *end, uint64_t bytes)
{
    int before = socket_get(end->fd, SOL_SOCKET, SO_RCVBUF);
    socket_set(end->fd, SOL_SOCKET, SO_RCVBUF, (int)bytes);
    if (end->is_fitted && socket_get(end->fd, SOL_SOCKET, SO_RCVBUF) > before)
        socket_set(end->fd, IPPROTO_TCP, TCP_WINDOW_CLAMP, (int)min_u64(2 * bytes, INT32_MAX));
}

// Under the kernel's cap, so that there is always room left to make.
static uint64_t inner_size(uint64_t rate)
{
    uint64_t most = min_u64(INNER_MAX_BYTES, largest_bytes / 2);
    if (rate == RATE_UNLIMITED)
        return most;
    return max_u64(min_u64(rate / INNER_BUFFERS_PER_S, most), INNER_MIN_BYTES);
}

// The kernel silently caps SO_RCVBUF, though it grows buffers of its own far beyond the cap.
static bool is_left_to_kernel(uint64_t rate)
{
    return rate == RATE_UNLIMITED || receive_buffer_for(rate) > largest_bytes;
}

static void fit_outer(const struct end *outer, uint64_t rate)
{
    if (!is_left_to_kernel(rate)) {
        resize(outer, receive_buffer_for(rate));
    } else if (outer->is_fitted && !is_left_to_kernel(outer->fitted_rate)) {
        resize(outer, largest_bytes);
        options_free_receive_buffer(outer->fd);
    }
}

void buffers_fit(struct end *end)
{
    uint64_t rate = chain_rate(flow_chain(&end->flow));
    if (rate == RATE_PAUSED)
        rate = end->is_fitted ? end->fitted_rate : 1;
    if (end->keeps_buffer || (end->is_fitted && rate == end->fitted_rate))
        return;
    if (end->flow.direction == INNER)
        resize(end, inner_size(rate));
    else
        fit_outer(end, rate);
    end->fitted_rate = rate;
    end->is_fitted = true;
}

void buffers_adopt(struct end *outer, int source)
{
    outer->keeps_buffer = keep_rcvbuf || options_fix_receive_buffer(source);
    buffers_fit(outer);
}

void buffers_make_room(struct end *inner)
{
    resize(inner, UINT64_C(2) * INNER_MAX_BYTES);
    inner->keeps_buffer = true;
}
