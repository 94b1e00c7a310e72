#include "cli/relay/buffers.h"

#include "core/os/rcvbuf.h"

// What a program has written and the relay has not yet sent: a twentieth of a second's worth.
#define INNER_BUFFERS_PER_S 20
#define INNER_MIN_BYTES 2048
#define INNER_MAX_BYTES (1024 * 1024)

static bool keep_rcvbuf;

void buffers_open(const struct settings *settings)
{
    keep_rcvbuf = settings->keep_rcvbuf;
}

// Under the kernel's cap, so that there is always room left to make.
static uint64_t inner_size(uint64_t rate)
{
    uint64_t most = min_u64(INNER_MAX_BYTES, rcvbuf_largest_bytes() / 2);
    if (rate == RATE_UNLIMITED)
        return most;
    return max_u64(min_u64(rate / INNER_BUFFERS_PER_S, most), INNER_MIN_BYTES);
}

void buffers_fit(struct end *end)
{
    uint64_t rate = chain_rate(flow_chain(&end->flow));
    if (rate == RATE_PAUSED)
        rate = end->is_fitted ? end->fitted_rate : 1;
    if (end->keeps_buffer || (end->is_fitted && rate == end->fitted_rate))
        return;
    if (end->flow.direction == INNER)
        rcvbuf_set(end->fd, inner_size(rate),
                   end->is_fitted && inner_size(rate) > inner_size(end->fitted_rate));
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

void buffers_make_room(struct end *inner)
{
    rcvbuf_set(inner->fd, UINT64_C(2) * INNER_MAX_BYTES, true);
    inner->keeps_buffer = true;
}
