#include "core/window/auto_window.h"

#include "core/base/fixed.h"

#define TRIP_LEAST_US 3000
#define TRIP_MOST_US 2000000
#define MEMORY_US 150000
#define SEGMENT_LEAST_BYTES 1448
#define WHOLE 4096

// A sender fills a wider window at once, and that burst is a queue. So changes are measured in how
// long they take at the connection's rate.
#define SWING_US 3000
#define WIDENING_MOST_US 6000

static uint64_t bytes_in(uint64_t rate, uint64_t duration_us)
{
    return fixed_multiply(rate, duration_us * 1000).whole;
}

// A window that followed a queue would keep it alive.
static void follow_trip(struct auto_window *window, const struct tcp_sample *tcp, bool sees_queue,
                        uint64_t elapsed_us)
{
    uint64_t trip_us = window->trip_us ? window->trip_us : tcp->least_round_trip_us;
    uint64_t present_us = tcp->receive_round_trip_us ? tcp->receive_round_trip_us : trip_us;
    if (present_us < trip_us || !sees_queue)
        trip_us = (trip_us * MEMORY_US + present_us * elapsed_us) / (MEMORY_US + elapsed_us);
    window->trip_us = (uint32_t)min_u64(max_u64(trip_us, TRIP_LEAST_US), TRIP_MOST_US);
}

static void follow_share(struct auto_window *window, const struct tcp_sample *tcp,
                         uint64_t own_bytes, uint64_t pool_bytes, uint64_t elapsed_us)
{
    uint64_t own = min_u64(own_bytes, UINT32_MAX);
    uint64_t trip_us = max_u64(tcp->receive_round_trip_us, window->trip_us);
    // A sender that paused says little about what it needs next.
    if (elapsed_us > 2 * trip_us + MEMORY_US &&
        own * trip_us / elapsed_us < window->flight_bytes / 8)
        return;
    uint64_t memory_us = window->trip_us + MEMORY_US;
    uint64_t kept = WHOLE * memory_us / (memory_us + elapsed_us);
    window->own_sum = window->own_sum * kept / WHOLE + own;
    window->pool_sum =
        window->pool_sum * kept / WHOLE + min_u64(max_u64(pool_bytes, own), UINT32_MAX);
}

// What its share of the rate needs. Until that is known, the window is not widened.
static uint64_t exact_bytes(const struct auto_window *window, const struct tcp_sample *tcp,
                            struct auto_pace pace)
{
    uint64_t whole = bytes_in(pace.rate, window->trip_us);
    uint64_t part = window->pool_sum == 0
                        ? min_u64(whole, tcp->offer_limit_bytes)
                        : whole * (WHOLE * window->own_sum / window->pool_sum) / WHOLE;
    return min_u64(min_u64(part, bytes_in(pace.narrowest_rate, window->trip_us)), INT32_MAX);
}

uint64_t auto_window_look(struct auto_window *window, const struct tcp_sample *tcp,
                          uint64_t unread_bytes, struct auto_pace pace, int64_t now_ns)
{
    bool is_first = window->looked_ns == 0;
    uint64_t elapsed_us =
        is_first ? 0 : min_u64((uint64_t)(now_ns - window->looked_ns) / 1000, INT32_MAX);
    uint64_t read_bytes = tcp->received_bytes - unread_bytes;
    follow_trip(window, tcp, pace.sees_queue, elapsed_us);
    // The pool's count goes back for bytes that turn out to be free.
    uint64_t pool_bytes = (uint64_t)max_i64((int64_t)(pace.pool_bytes - window->pool_bytes), 0);
    if (!is_first)
        follow_share(window, tcp, read_bytes - window->read_bytes, pool_bytes, elapsed_us);
    window->looked_ns = now_ns;
    window->read_bytes = read_bytes;
    window->pool_bytes = pace.pool_bytes;

    uint64_t segment = max_u64(tcp->segment_bytes, SEGMENT_LEAST_BYTES);
    uint64_t exact = exact_bytes(window, tcp, pace);
    uint64_t swing = min_u64(exact / 16, exact * SWING_US / window->trip_us);
    // The extra segment lets a small share catch up with the large ones.
    uint64_t flight = unread_bytes <= exact / 16
                          ? exact + swing + segment
                          : exact - min_u64(swing + unread_bytes / 4, exact / 3);
    if (!is_first)
        flight = min_u64(flight, window->flight_bytes + exact * WIDENING_MOST_US / window->trip_us +
                                     segment);
    window->flight_bytes = max_u64(flight, 2 * segment);
    return window->flight_bytes;
}
