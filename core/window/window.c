#include "core/window/window.h"

#define NS_PER_US 1000
#define US_PER_MS 1000

#define LOOK_EVERY_NS (100 * NS_PER_MS)
#define LOOK_GAP_NS (25 * NS_PER_MS) // the least, while the limit keeps changing
#define LET_GO_AFTER_NS (3 * NS_PER_S)

// Both ends are a little late at times, which only a short path notices.
#define LATENESS_US (3 * US_PER_MS)
#define NEAR_US 200
#define TRIP_MAX_US (2000 * US_PER_MS)
// However wrong the kernel's round trips are, a starved window may grow to this one.
#define TRIP_DOUBT_US (250 * US_PER_MS)

#define SEGMENT_LEAST_BYTES 1448
#define FLOOR_SEGMENTS 4
// Loopback's segments have 64 KiB. A sender waits until one fits, and the kernel tells it of more
// room only once that has doubled. With less, it would wait 200 ms for its probe.
#define FLOOR_MOST_BYTES (96 * 1024)
#define PAYLOAD_MAX_BYTES (UINT64_C(1) << 29)
#define OPENS_SMALL_RATE_MAX (4 * 1024 * 1024)
#define OPENING_LEAST_BYTES (8 * 1024)
#define OPENING_MOST_BYTES (16 * 1024) // all that a sender tries in its first round trip
#define SHARERS_GUESSED_MAX 4          // since the others may be idle
#define KERNEL_DEFAULT_SIZE (128 * 1024)

uint64_t window_opening_bytes(uint64_t rate, uint64_t connections)
{
    if (rate == RATE_UNLIMITED || rate > OPENS_SMALL_RATE_MAX ||
        connections <= rate / (8 * KERNEL_DEFAULT_SIZE))
        return 0;
    return min_u64(
        max_u64(rate / 16 / max_u64(connections, SHARERS_GUESSED_MAX), OPENING_LEAST_BYTES),
        OPENING_MOST_BYTES);
}

void window_init(struct window *window, uint64_t connections)
{
    window->sharers = (uint32_t)min_u64(max_u64(connections, 1), SHARERS_GUESSED_MAX);
    STORE_RELAXED(&window->looked_ns, 0);
    STORE_RELAXED(&window->owed_bytes, 0);
    STORE_RELAXED(&window->was_held, true);
    STORE_RELAXED(&window->had_spare, false);
    STORE_RELAXED(&window->is_near, false);
    window->offered_until = 0;
    STORE_RELAXED(&window->auto_rate, 0);
    window->under_auto = (struct auto_window){0};
    window->largest_size = KERNEL_DEFAULT_SIZE;
    window->least_trip_us = TRIP_MAX_US;
}

void window_note_held(struct window *window)
{
    STORE_RELAXED(&window->was_held, true);
}

static bool has_spare(const struct chain *chain, int64_t now_ns)
{
    for (unsigned i = 0; i < chain->length; i++) {
        const struct limiter *limiter = chain->limiters[i];
        struct pace pace = {LOAD_RELAXED(&limiter->rate), LOAD_RELAXED(&limiter->depth_ns)};
        if (pace.rate == RATE_PAUSED ||
            (pace.rate != RATE_UNLIMITED && rate_source_slack_ns(limiter->source, pace, now_ns) <
                                                min_i64(pace.depth_ns, BURST_DEFAULT_NS) / 2))
            return false;
    }
    return true;
}

static void note_auto(struct window *window, const struct chain *chain)
{
    const struct limiter *limiter = chain_auto_limiter(chain);
    STORE_RELAXED(&window->auto_rate, limiter ? LOAD_RELAXED(&limiter->rate) : 0);
    if (limiter == NULL)
        return;
    STORE_RELAXED(&window->pool_bytes,
                  LOAD_RELAXED(&limiter->source->bytes) - LOAD_RELAXED(&limiter->free_bytes));
    STORE_RELAXED(&window->sees_queue, LOAD_RELAXED(&limiter->sees_queue));
}

bool window_note_read(struct window *window, const struct chain *chain, uint64_t bytes,
                      int64_t now_ns)
{
    // Threads that read one socket at once may lose a count, which only puts a look off.
    STORE_RELAXED(&window->owed_bytes, LOAD_RELAXED(&window->owed_bytes) - (int64_t)bytes);
    note_auto(window, chain);
    if (has_spare(chain, now_ns))
        STORE_RELAXED(&window->had_spare, true);
    int64_t looked_ns = LOAD_RELAXED(&window->looked_ns);
    if (looked_ns == 0)
        return true;
    if (now_ns - looked_ns < LOOK_GAP_NS || LOAD_RELAXED(&window->owed_bytes) > 0)
        return false;
    return now_ns - looked_ns >= LOOK_EVERY_NS || chain_rate(chain) != LOAD_RELAXED(&window->rate);
}

static uint64_t bytes_in(uint64_t rate, uint64_t duration_us)
{
    return min_u64(fixed_multiply(rate, duration_us * NS_PER_US).whole, PAYLOAD_MAX_BYTES);
}

// a * b / c, where precision does not matter and nothing may overflow.
static uint64_t scale(uint64_t a, uint64_t b, uint64_t c)
{
    while (b > 0 && a > UINT64_MAX / b) {
        b /= 2;
        c /= 2;
    }
    return a * b / max_u64(c, 1);
}

static void note_least_trip(struct window *window, const struct tcp_sample *tcp)
{
    const uint32_t measured_us[] = {tcp->least_round_trip_us, tcp->receive_round_trip_us};
    for (size_t i = 0; i < COUNT_OF(measured_us); i++) {
        if (measured_us[i] > 0)
            window->least_trip_us =
                (uint32_t)min_u64(window->least_trip_us, (uint64_t)measured_us[i] + LATENESS_US);
    }
    STORE_RELAXED(&window->is_near, window->least_trip_us <= LATENESS_US + NEAR_US);
}

// Whether the window kept up with the reader since the last look.
enum inflow {
    INFLOW_STARVED, // it ran dry, and tokens went unused
    INFLOW_TIGHT,   // it ran dry, but others used the tokens
    INFLOW_STALLED, // it ran dry because the sender left the window unused
    INFLOW_ENOUGH,
    INFLOW_AMPLE, // a backlog waits for tokens
};

// Bytes a second since the last look.
static uint64_t read_rate(const struct window *window, const struct window_facts *facts)
{
    uint64_t read = facts->tcp.received_bytes - facts->unread_bytes;
    return scale(read - min_u64(read, window->read_bytes), NS_PER_S,
                 (uint64_t)(facts->now_ns - LOAD_RELAXED(&window->looked_ns)));
}

static bool is_stalled(const struct window *window, const struct window_facts *facts)
{
    uint64_t trip_us = max_u64(facts->tcp.receive_round_trip_us, window->trip_us);
    return facts->tcp.has_timestamps &&
           bytes_in(read_rate(window, facts), trip_us) < facts->tcp.offer_limit_bytes / 4;
}

static enum inflow inflow_of(const struct window *window, const struct window_facts *facts,
                             bool had_spare)
{
    if (facts->unread_bytes <= bytes_in(window->share, LATENESS_US)) {
        if (is_stalled(window, facts))
            return INFLOW_STALLED;
        return had_spare ? INFLOW_STARVED : INFLOW_TIGHT;
    }
    // Without timestamps nothing shows that a path has grown, so only a whole trip's worth will do.
    uint64_t backlog_us = facts->tcp.has_timestamps ? window->least_trip_us : window->trip_us;
    return !had_spare && facts->unread_bytes >= bytes_in(window->share, backlog_us) ? INFLOW_AMPLE
                                                                                    : INFLOW_ENOUGH;
}

// Our own queue lengthens the round trip, and a window that followed would keep that queue alive.
// So only a starved one follows, and a backlog takes it down to a little under the present trip.
static void adjust_trip(struct window *window, const struct window_facts *facts, enum inflow inflow)
{
    uint64_t trip_us = window->trip_us;
    uint64_t present_us = facts->tcp.receive_round_trip_us;
    if (inflow == INFLOW_STARVED)
        trip_us = max_u64(window->share < facts->rate ? trip_us : trip_us * 5 / 4, present_us);
    else if (inflow == INFLOW_TIGHT)
        trip_us = trip_us * 9 / 8;
    else if (inflow == INFLOW_AMPLE)
        trip_us = max_u64(trip_us * 3 / 4, min_u64(trip_us, present_us * 13 / 16));
    trip_us = min_u64(trip_us, min_u64(max_u64(2 * present_us, TRIP_DOUBT_US), TRIP_MAX_US));
    trip_us = max_u64(trip_us, window->least_trip_us);
    // The share is about to double. With a longer trip on top, 32 windows would flood the link.
    if (inflow == INFLOW_STARVED)
        window->share = scale(window->share, window->trip_us, trip_us);
    window->trip_us = (uint32_t)trip_us;
}

static void adjust_share(struct window *window, const struct window_facts *facts,
                         enum inflow inflow, bool had_spare)
{
    uint64_t measured = read_rate(window, facts);
    // A pause of the program says little about what it needs next.
    uint64_t share = max_u64(measured, window->is_guessed ? 0 : window->share / 4);
    // Those that start together also starve together, so beyond an even part they grow gently.
    uint64_t quarters = window->share * window->sharers < facts->rate * 3 / 4 ? 8 : 5;
    if (inflow == INFLOW_STARVED)
        share = min_u64(max_u64(measured, window->share), RATE_MAX) * quarters / 4;
    else if (inflow == INFLOW_STALLED && had_spare)
        share = window->share;
    window->is_guessed = false;
    uint64_t rate_before = LOAD_RELAXED(&window->rate);
    window->share = scale(min_u64(share, rate_before), facts->rate, rate_before);
}

// What the peer may still send without asking.
static uint64_t offered_bytes(struct window *window, const struct tcp_sample *tcp)
{
    if (tcp->offered_bytes != TCP_WINDOW_UNKNOWN)
        return tcp->offered_bytes;
    window->offered_until =
        max_u64(window->offered_until, tcp->received_bytes + tcp->offer_limit_bytes);
    return window->offered_until - tcp->received_bytes;
}

static struct window_plan plan_sizes(struct window *window, const struct window_facts *facts)
{
    uint64_t segment = max_u64(facts->tcp.segment_bytes, SEGMENT_LEAST_BYTES);
    uint64_t trip = bytes_in(window->share, window->trip_us);
    // A second round trip covers a lost segment, and the burst a reader that works between calls.
    uint64_t payload = 2 * trip + bytes_in(window->share, BURST_DEFAULT_NS / NS_PER_US);
    payload = max_u64(payload, min_u64(FLOOR_SEGMENTS * segment, FLOOR_MOST_BYTES));
    payload = min_u64(max_u64(payload, facts->least_bytes), PAYLOAD_MAX_BYTES);
    uint64_t wanted = 2 * payload;

    // A buffer that shrinks under the window on offer drops segments, and the sender then backs off
    // for seconds. So it shrinks as that window is used up.
    uint64_t offered = offered_bytes(window, &facts->tcp);
    uint64_t safe = offered > 0 ? facts->buffer_used + 2 * offered : 0;
    uint64_t size = max_u64(wanted, min_u64(safe, facts->buffer_size));

    // A third more than the share may come in, and less as the buffer fills, down to two thirds.
    // That also holds a buffer that the kernel does not let us shrink.
    uint64_t excess = facts->unread_bytes - min_u64(facts->unread_bytes, payload / 2);
    uint64_t flight =
        (4 * trip - scale(2 * trip, min_u64(excess, payload), payload)) / 3 + 2 * segment;
    STORE_RELAXED(&window->owed_bytes, size > wanted ? 0 : (int64_t)(2 * segment));
    return (struct window_plan){size, flight, false};
}

// Autotuning resumes only beyond the most that the socket has ever read in a round trip.
static struct window_plan plan_last(const struct window *window)
{
    return (struct window_plan){window->largest_size, PAYLOAD_MAX_BYTES, true};
}

static struct window_plan plan_for_auto(struct window *window, const struct window_facts *facts,
                                        struct window_plan plan)
{
    struct auto_pace pace = {min_u64(LOAD_RELAXED(&window->auto_rate), RATE_MAX), facts->rate,
                             LOAD_RELAXED(&window->pool_bytes), LOAD_RELAXED(&window->sees_queue)};
    plan.flight_bytes = auto_window_look(&window->under_auto, &facts->tcp, facts->unread_bytes,
                                         pace, facts->now_ns);
    plan.buffer_size = max_u64(plan.buffer_size, 3 * min_u64(plan.flight_bytes, PAYLOAD_MAX_BYTES));
    return plan;
}

struct window_plan window_look(struct window *window, const struct window_facts *facts)
{
    bool was_held = atomic_exchange_explicit(&window->was_held, false, memory_order_relaxed);
    bool had_spare = atomic_exchange_explicit(&window->had_spare, false, memory_order_relaxed);
    note_least_trip(window, &facts->tcp);
    if (LOAD_RELAXED(&window->looked_ns) == 0) {
        // Until its share has been measured, the window stays as it is, or fits an even part.
        window->is_guessed = true;
        window->trip_us = window->least_trip_us;
        window->share =
            min_u64(facts->rate / window->sharers, scale(facts->tcp.offer_limit_bytes * 3 / 4,
                                                         NS_PER_S / NS_PER_US, window->trip_us));
    } else if (window->is_guessed && window->sharers > 1 && had_spare) {
        // Connections that start together leave tokens unused until their first bytes come.
        window->is_guessed = false;
    } else {
        enum inflow inflow = inflow_of(window, facts, had_spare);
        adjust_trip(window, facts, inflow);
        adjust_share(window, facts, inflow, had_spare);
    }
    bool is_auto = LOAD_RELAXED(&window->auto_rate) != 0;
    window->held_ns = was_held || is_auto ? facts->now_ns : window->held_ns;
    window->largest_size = max_u64(window->largest_size, facts->buffer_size);
    window->read_bytes = facts->tcp.received_bytes - facts->unread_bytes;
    STORE_RELAXED(&window->rate, facts->rate);
    STORE_RELAXED(&window->looked_ns, facts->now_ns);
    if (facts->rate == RATE_UNLIMITED || facts->now_ns - window->held_ns > LET_GO_AFTER_NS)
        return plan_last(window);
    struct window_plan plan = plan_sizes(window, facts);
    if (is_auto)
        return plan_for_auto(window, facts, plan);
    window->under_auto = (struct auto_window){0};
    return plan;
}
