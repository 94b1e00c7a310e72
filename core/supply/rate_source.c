#include "core/supply/rate_source.h"

#include "core/base/base.h"

_Static_assert(sizeof(struct rate_source) == 64, "the shared pool's layout depends on it");

#define FAR_AHEAD_NS (2 * AGES_NS)

static int64_t in_range(int64_t time_ns)
{
    return max_i64(LONG_AGO_NS, min_i64(time_ns, FAR_AHEAD_NS));
}

static bool move(_Atomic int64_t *spent_until_ns, int64_t *seen_ns, int64_t time_ns)
{
    return atomic_compare_exchange_weak_explicit(spent_until_ns, seen_ns, time_ns,
                                                 memory_order_relaxed, memory_order_relaxed);
}

// A clock that steps back cannot move this back: it is never before the saved timestamp.
static int64_t unspent_from(int64_t spent_until_ns, struct pace pace, int64_t now_ns)
{
    return max_i64(in_range(spent_until_ns), now_ns - pace.depth_ns);
}

static void store_burst(struct rate_source *source, struct burst burst)
{
    STORE_RELAXED(&source->burst_bytes, burst.bytes);
    STORE_RELAXED(&source->burst_ns, burst.duration_ns);
}

void rate_source_announce(struct rate_source *source)
{
    atomic_fetch_add_explicit(&source->generation, 1, memory_order_release);
}

// Their holders drop them when they see the new generation.
static void void_reservations(struct rate_source *source, int64_t now_ns)
{
    spent_forgive(&source->spent_until_ns, now_ns);
    // Holders tell one cancellation from the next by this value.
    STORE_RELAXED(&source->voided_ns, now_ns + (LOAD_RELAXED(&source->voided_ns) == now_ns));
}

void rate_source_init(struct rate_source *source, uint64_t rate, struct burst burst)
{
    store_burst(source, burst);
    STORE_RELAXED(&source->rate, rate);
    STORE_RELAXED(&source->spent_until_ns, LONG_AGO_NS);
    STORE_RELAXED(&source->paused, 0);
    STORE_RELAXED(&source->bytes, 0);
    STORE_RELAXED(&source->waited_ns, 0);
    STORE_RELAXED(&source->voided_ns, 0);
    rate_source_announce(source);
}

// A reservation is time, and yields tokens at whatever rate holds when it is due, so most changes
// leave the order of waiting processes alone. Only a large rise must not wait behind them.
void rate_source_set_rate(struct rate_source *source, uint64_t rate, int64_t now_ns)
{
    if (rate == RATE_UNLIMITED || rate / 2 > LOAD_RELAXED(&source->rate))
        void_reservations(source, now_ns);
    STORE_RELAXED(&source->rate, rate);
    rate_source_announce(source);
}

void rate_source_replace_rate(struct rate_source *source, uint64_t old_rate, uint64_t rate)
{
    if (atomic_compare_exchange_strong(&source->rate, &old_rate, rate))
        rate_source_announce(source);
}

void rate_source_set_burst(struct rate_source *source, struct burst burst)
{
    store_burst(source, burst);
    rate_source_announce(source);
}

void rate_source_set_paused(struct rate_source *source, bool paused, int64_t now_ns)
{
    if (paused)
        void_reservations(source, now_ns);
    STORE_RELAXED(&source->paused, paused);
    rate_source_announce(source);
}

struct burst rate_source_burst(const struct rate_source *source)
{
    return (struct burst){LOAD_RELAXED(&source->burst_bytes), LOAD_RELAXED(&source->burst_ns)};
}

static int64_t depth_ns(struct burst burst, uint64_t rate)
{
    if (burst.bytes)
        return duration_rounded_up_ns(burst.bytes, rate);
    if (burst.duration_ns)
        return (int64_t)min_u64(burst.duration_ns, AGES_NS);
    return max_i64(BURST_DEFAULT_NS, duration_rounded_up_ns(BURST_DEFAULT_MIN_BYTES, rate));
}

struct pace rate_source_pace(const struct rate_source *source)
{
    uint64_t rate = LOAD_RELAXED(&source->paused) ? RATE_PAUSED : LOAD_RELAXED(&source->rate);
    if (rate == RATE_UNLIMITED || rate == RATE_PAUSED)
        return (struct pace){rate, 0};
    rate = min_u64(rate, RATE_MAX);
    return (struct pace){rate, depth_ns(rate_source_burst(source), rate)};
}

int64_t spent_slack_ns(const _Atomic int64_t *spent_until_ns, struct pace pace, int64_t now_ns)
{
    return now_ns - unspent_from(LOAD_RELAXED(spent_until_ns), pace, now_ns);
}

int64_t spent_take_ns(_Atomic int64_t *spent_until_ns, struct pace pace, int64_t now_ns,
                      uint64_t least, uint64_t most)
{
    int64_t most_ns = duration_rounded_up_ns(most, pace.rate);
    int64_t seen_ns = LOAD_RELAXED(spent_until_ns);
    for (;;) {
        int64_t from_ns = unspent_from(seen_ns, pace, now_ns);
        int64_t duration_ns = min_i64(now_ns - from_ns, most_ns);
        if (duration_ns <= 0 || fixed_multiply(pace.rate, (uint64_t)duration_ns).whole < least)
            return 0;
        if (move(spent_until_ns, &seen_ns, from_ns + duration_ns))
            return duration_ns;
    }
}

int64_t spent_reserve(_Atomic int64_t *spent_until_ns, struct pace pace, int64_t now_ns,
                      int64_t duration_ns)
{
    int64_t seen_ns = LOAD_RELAXED(spent_until_ns);
    int64_t due_ns;
    do {
        due_ns = unspent_from(seen_ns, pace, now_ns) + duration_ns;
    } while (!move(spent_until_ns, &seen_ns, due_ns));
    return due_ns;
}

void spent_restore(_Atomic int64_t *spent_until_ns, int64_t duration_ns)
{
    int64_t seen_ns = LOAD_RELAXED(spent_until_ns);
    while (!move(spent_until_ns, &seen_ns, in_range(seen_ns) - duration_ns))
        ;
}

void spent_forgive(_Atomic int64_t *spent_until_ns, int64_t time_ns)
{
    int64_t seen_ns = LOAD_RELAXED(spent_until_ns);
    while (seen_ns > time_ns && !move(spent_until_ns, &seen_ns, time_ns))
        ;
}
