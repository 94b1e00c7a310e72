#include "cli/relay/tcp/buffers.h"

#include <linux/sock_diag.h>

#include "cli/relay/trap/options.h"
#include "cli/sys/clock.h"
#include "core/os/rcvbuf.h"

// What a program has written and the relay has not yet sent: a twentieth of a second's worth.
#define INNER_BUFFERS_PER_S 20
#define INNER_MIN_BYTES 2048
#define AUTO_INNER_BYTES (2 * AUTO_TURN_BYTES)
#define INNER_MAX_BYTES (1024 * 1024)

// The kernel doubles it, and acknowledges at once until half of that is taken. So a writer can
// leave a little more than the 128 KiB that a new peer's buffer holds.
#define INNER_WIDE_BYTES (144 * 1024)

// Newer kernels offer the whole buffer as a connection opens, and older ones 64 KiB. The program
// may yet ask for a small send buffer, so the link opens with no more than this, doubled.
#define FIRST_WINDOW_BYTES (48 * 1024)

static bool keep_rcvbuf;

void buffers_open(const struct settings *settings)
{
    keep_rcvbuf = settings->keep_rcvbuf;
}

// Under the kernel's cap, so that there is always room left to make.
static uint64_t inner_size(const struct end *inner)
{
    uint64_t rate = chain_rate(flow_chain(&inner->flow));
    uint64_t most = min_u64(INNER_MAX_BYTES, rcvbuf_largest_bytes() / 2);
    uint64_t wanted = rate == RATE_PAUSED      ? inner->fitted_bytes
                      : rate == RATE_UNLIMITED ? most
                                               : rate / INNER_BUFFERS_PER_S;
    // `auto` cuts its rate all the time.
    if (route_auto_pools(inner->connection->route, UP) != 0)
        wanted = max_u64(max_u64(wanted, inner->fitted_bytes), AUTO_INNER_BYTES);
    if (inner->most_bytes != 0)
        most = min_u64(most, inner->most_bytes);
    return max_u64(min_u64(wanted, most), inner->is_wide ? INNER_WIDE_BYTES : INNER_MIN_BYTES);
}

// A window that has closed opens at the next read, and a peek will do.
static void grow(struct end *inner, uint64_t bytes)
{
    inner->fitted_bytes = bytes;
    rcvbuf_set(inner->fd, bytes, true);
    if (socket_unread_bytes(inner->fd) > 0)
        recv(inner->fd, &(char){0}, 1, MSG_PEEK);
}

static void shrink(struct end *inner, uint64_t bytes)
{
    inner->fitted_bytes = bytes;
    rcvbuf_set(inner->fd, bytes, false);
}

// The handshake fixes the window's scale, by the buffer if that is locked and else by the clamp.
// Too small a scale caps the window for good. Too large a one rounds it up, so that short writes
// never close it.
bool buffers_complete_link(struct end *inner)
{
    uint64_t size = inner_size(inner);
    bool is_to_grow = size > FIRST_WINDOW_BYTES;
    shrink(inner, min_u64(size, FIRST_WINDOW_BYTES));
    if (is_to_grow) {
        socket_set(inner->fd, SOL_SOCKET, SO_BUF_LOCK, 0);
        socket_set(inner->fd, IPPROTO_TCP, TCP_WINDOW_CLAMP, (int)size);
    }
    if (!link_complete(&inner->connection->link, inner->fd))
        return false;
    if (is_to_grow)
        socket_set(inner->fd, SOL_SOCKET, SO_BUF_LOCK, RECEIVE_BUFFER_LOCKED);
    return true;
}

// A window that was offered cannot be taken back. A buffer that shrank under it would drop
// segments, and the writer would back off for seconds. So it grows only for a writer that has sent
// as much as it holds, and shrinks only once that window is used up.
void buffers_fit(struct end *inner, bool is_held)
{
    if (inner->keeps_buffer)
        return;
    uint64_t size = inner_size(inner);
    uint64_t before = inner->fitted_bytes;
    if (size > before && inner->moved_bytes >= before)
        grow(inner, size);
    else if (size < before && is_held && link_status(&inner->connection->link).is_held_up)
        shrink(inner, size);
}

void buffers_adopt(struct end *outer, int source)
{
    outer->keeps_buffer =
        keep_rcvbuf || (source != outer->fd && rcvbuf_owner(source) == RCVBUF_PROGRAMS);
}

void buffers_before_connect(struct end *outer)
{
    const union address *peer = &outer->connection->peer;
    buffers_adopt(outer, outer->fd);
    uint64_t bytes =
        window_opening_bytes(chain_rate(flow_chain(&outer->flow)), connections_count());
    // The kernel would widen it before the limit has held anything back.
    if (bytes > 0 && !outer->keeps_buffer &&
        rcvbuf_open_small(outer->fd, bytes, &peer->any, sizeof *peer)) {
        window_init(&outer->connection->window, connections_count());
        outer->is_fitted = true;
    }
}

void buffers_note_read(struct end *outer, uint64_t bytes, bool was_held)
{
    struct window *window = &outer->connection->window;
    const struct chain *chain = flow_chain(&outer->flow);
    if (outer->keeps_buffer || !(outer->is_fitted || was_held))
        return;
    if (!outer->is_fitted)
        window_init(window, connections_count());
    outer->is_fitted = true;
    if (was_held)
        window_note_held(window);
    int64_t now_ns = clock_now_ns();
    if (!window_note_read(window, chain, bytes, now_ns))
        return;
    enum rcvbuf_owner owner = rcvbuf_fit(outer->fd, window, chain_rate(chain), 0, now_ns);
    outer->is_fitted = owner == RCVBUF_OURS;
    outer->keeps_buffer = owner == RCVBUF_PROGRAMS;
}

void buffers_follow_program(struct connection *connection, int name)
{
    struct end *inner = &connection->end[INNER];
    int outer = connection->end[OUTER].fd;
    if (name == SO_SNDBUF)
        inner->most_bytes = max_i64(socket_get(outer, SOL_SOCKET, SO_SNDBUF), FIRST_WINDOW_BYTES);
    else
        socket_set(inner->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT,
                   (int)min_i64(socket_get(outer, SOL_SOCKET, SO_RCVBUF),
                                socket_get(inner->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT)));
}

static int locks_of(int socket)
{
    bool is_expected =
        options_are_expected(SOL_SOCKET, SO_SNDBUF) || options_are_expected(SOL_SOCKET, SO_RCVBUF);
    return is_expected ? (int)max_i64(socket_get(socket, SOL_SOCKET, SO_BUF_LOCK), 0) : 0;
}

// The relay's own fitting locks the receive buffer too.
void buffers_follow_earlier_choices(struct connection *connection)
{
    const struct end *outer = &connection->end[OUTER];
    int locks = locks_of(outer->fd);
    if (locks & SEND_BUFFER_LOCKED)
        buffers_follow_program(connection, SO_SNDBUF);
    if ((locks & RECEIVE_BUFFER_LOCKED) && outer->keeps_buffer)
        buffers_follow_program(connection, SO_RCVBUF);
}

void buffers_follow_listener(int listener, int program)
{
    if (locks_of(listener) & RECEIVE_BUFFER_LOCKED)
        socket_set(program, SOL_SOCKET, SO_RCVBUF, socket_get(listener, SOL_SOCKET, SO_RCVBUF) / 2);
}

void buffers_leave_to_program(struct end *outer)
{
    if (outer->is_fitted)
        rcvbuf_unclamp(outer->fd);
    outer->is_fitted = false;
    outer->keeps_buffer = true;
}

void buffers_widen(struct end *inner)
{
    inner->is_wide = true;
    uint64_t size = inner_size(inner);
    if (!inner->keeps_buffer && size > inner->fitted_bytes)
        grow(inner, size);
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
