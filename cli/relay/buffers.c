#include "cli/relay/buffers.h"

#include <linux/sock_diag.h>

#include "core/os/rcvbuf.h"

// What a program has written and the relay has not yet sent: a twentieth of a second's worth.
#define INNER_BUFFERS_PER_S 20
#define INNER_MIN_BYTES 2048
#define INNER_MAX_BYTES (1024 * 1024)

// The kernel doubles it, and acknowledges at once until half of that is taken. So a writer can
// leave a little more than the 128 KiB that a new peer's buffer holds.
#define INNER_WIDE_BYTES (144 * 1024)

static bool keep_rcvbuf;

void buffers_open(const struct settings *settings)
{
    keep_rcvbuf = settings->keep_rcvbuf;
}

// Under the kernel's cap, so that there is always room left to make.
static uint64_t inner_size(const struct end *inner, uint64_t rate)
{
    uint64_t most = min_u64(INNER_MAX_BYTES, rcvbuf_largest_bytes() / 2);
    uint64_t wanted = rate == RATE_UNLIMITED ? most : min_u64(rate / INNER_BUFFERS_PER_S, most);
    return max_u64(wanted, inner->is_wide ? INNER_WIDE_BYTES : INNER_MIN_BYTES);
}

// A window that has closed opens at the next read, and a peek will do.
static void grow(const struct end *inner, uint64_t bytes)
{
    rcvbuf_set(inner->fd, bytes, true);
    if (socket_unread_bytes(inner->fd) > 0)
        recv(inner->fd, &(char){0}, 1, MSG_PEEK);
}

void buffers_fit(struct end *end)
{
    uint64_t rate = chain_rate(flow_chain(&end->flow));
    if (rate == RATE_PAUSED)
        rate = end->is_fitted ? end->fitted_rate : 1;
    if (end->keeps_buffer || (end->is_fitted && rate == end->fitted_rate))
        return;
    if (end->flow.direction == INNER)
        rcvbuf_set(end->fd, inner_size(end, rate),
                   end->is_fitted && inner_size(end, rate) > inner_size(end, end->fitted_rate));
    else
        end->rcvbuf_step =
            rcvbuf_move(end->fd, end->rcvbuf_step, rcvbuf_step_for(end->rcvbuf_step, rate, 0));
    end->fitted_rate = rate;
    end->is_fitted = true;
}

void buffers_adopt(struct end *outer, int source)
{
    outer->keeps_buffer = keep_rcvbuf || (source != outer->fd && rcvbuf_is_locked(source));
    buffers_fit(outer);
}

void buffers_widen(struct end *inner)
{
    uint64_t before = inner_size(inner, inner->fitted_rate);
    inner->is_wide = true;
    if (!inner->keeps_buffer && inner_size(inner, inner->fitted_rate) > before)
        grow(inner, inner_size(inner, inner->fitted_rate));
}

void buffers_make_room(struct end *inner)
{
    grow(inner, UINT64_C(2) * INNER_MAX_BYTES);
    inner->keeps_buffer = true;
}

// From half full, the kernel delays acknowledgements, and the writer's bytes start to wait. The
// reset may have come just before the last bytes were taken.
bool buffers_were_full(const struct end *inner)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    socklen_t size = sizeof memory;
    getsockopt(inner->fd, SOL_SOCKET, SO_MEMINFO, memory, &size);
    return memory[SK_MEMINFO_RMEM_ALLOC] + inner->last_moved_bytes > memory[SK_MEMINFO_RCVBUF] / 2;
}
