#include "core/tokens/long_turns.h"

#include "core/tokens/refiller.h"

#define BUSY_MIN 64
#define TURN_PER_BUSY_NS NS_PER_MS
#define BUSY_MAX 1000

// How many limits on sockets and peers have had a queue in this second or the last.
static uint32_t count_as_busy(struct limiter *limiter, int64_t now_ns)
{
    struct busy_count *busy_count = &limiter->refiller->busy_count;
    uint32_t second = (uint32_t)(now_ns / NS_PER_S) + 1;
    if (busy_count->second != second)
        *busy_count = (struct busy_count){
            .second = second,
            .last_count = busy_count->second + 1 == second ? busy_count->count : 0};
    busy_count->count += limiter->counted_second != second;
    limiter->counted_second = second;
    return (uint32_t)max_u64(busy_count->count, busy_count->last_count);
}

// It follows only when that number has doubled or halved.
void long_turns_review(struct limiter *limiter, int64_t now_ns)
{
    if (!limiter->tally || limiter->tally == limiter || !limiter->token_pool.queue)
        return;
    uint32_t busy = count_as_busy(limiter, now_ns);
    if (busy >= limiter->busy_alike / 2 &&
        busy < max_u64(UINT64_C(2) * limiter->busy_alike, BUSY_MIN))
        return;
    limiter->busy_alike = busy < BUSY_MIN ? 0 : busy;
    ADD_RELAXED(&limiter->generation, UINT32_MAX); // no longer current
}

uint64_t long_turns_slice(const struct limiter *limiter, struct pace pace)
{
    struct burst burst = rate_source_burst(limiter->source);
    int64_t duration_ns = min_i64(limiter->busy_alike, BUSY_MAX) * TURN_PER_BUSY_NS;
    if (burst.bytes || burst.duration_ns)
        duration_ns = min_i64(duration_ns, pace.depth_ns / 2);
    return min_u64(fixed_multiply(pace.rate, (uint64_t)duration_ns).whole, SLICE_MAX_BYTES);
}
