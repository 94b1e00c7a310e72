#include "core/tokens/stretch.h"

#include "core/tokens/refiller.h"

#define STRETCH_BUSY_MIN 64
#define STRETCH_EACH_NS NS_PER_MS
#define STRETCH_BUSY_MAX 1000

// How many limits on sockets and peers have had a queue in this second or the last.
static uint32_t count_as_busy(struct limiter *limiter, int64_t now_ns)
{
    struct census *census = &limiter->refiller->census;
    uint32_t second = (uint32_t)(now_ns / NS_PER_S) + 1;
    if (census->second != second)
        *census = (struct census){.second = second,
                                  .last_count = census->second + 1 == second ? census->count : 0};
    census->count += limiter->counted_second != second;
    limiter->counted_second = second;
    return (uint32_t)max_u64(census->count, census->last_count);
}

// It follows only when that number has doubled or halved.
void stretch_review(struct limiter *limiter, int64_t now_ns)
{
    if (!limiter->tally || limiter->tally == limiter || !limiter->token_pool.queue)
        return;
    uint32_t busy = count_as_busy(limiter, now_ns);
    if (busy >= limiter->stretched_for / 2 &&
        busy < max_u64(UINT64_C(2) * limiter->stretched_for, STRETCH_BUSY_MIN))
        return;
    limiter->stretched_for = busy < STRETCH_BUSY_MIN ? 0 : busy;
    ADD_RELAXED(&limiter->generation, UINT32_MAX); // no longer current
}

uint64_t stretch_slice(const struct limiter *limiter, struct pace pace)
{
    struct burst burst = rate_source_burst(limiter->source);
    int64_t duration_ns = min_i64(limiter->stretched_for, STRETCH_BUSY_MAX) * STRETCH_EACH_NS;
    if (burst.bytes || burst.duration_ns)
        duration_ns = min_i64(duration_ns, pace.depth_ns / 2);
    return min_u64(fixed_multiply(pace.rate, (uint64_t)duration_ns).whole, SLICE_MAX_BYTES);
}
