#include "core/supply/job.h"

#include <stddef.h>
#include <string.h>

_Static_assert(offsetof(struct job_record, socket_limits) == 128 &&
                   sizeof(struct job_record) == 2112 && offsetof(struct job_board, lanes) == 192 &&
                   sizeof(struct job_board) == 6336,
               "the shared pool's layout depends on it");

void job_init(struct job_record *job, const struct job_terms *terms, struct burst burst)
{
    uint32_t shape = 0;
    STORE_RELAXED(&job->weight, (uint32_t)terms->weight);
    STORE_RELAXED(&job->priority, (uint32_t)terms->priority);
    STORE_RELAXED(&job->is_summed, 0);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        STORE_RELAXED(&job->sum.bytes[direction], 0);
        STORE_RELAXED(&job->sum.waited_ns[direction], 0);
        STORE_RELAXED(&job->departed.bytes[direction], 0);
        STORE_RELAXED(&job->departed.waited_ns[direction], 0);
        rate_source_init(&job->own[direction], RATE_UNLIMITED, burst);
        STORE_RELAXED(&job->quota_rate[direction], 0);
        for (int time = 0; time < JOB_TIMES; time++)
            STORE_RELAXED(&job->spent_until_ns[time][direction], LONG_AGO_NS);
        for (int limit = 0; limit < SOCKET_LIMITS; limit++) {
            rate_source_init(&job->socket_limits[limit][direction], terms->rate[limit][direction],
                             burst);
            STORE_RELAXED(&job->own_socket_rate[limit][direction], terms->rate[limit][direction]);
            shape |=
                terms->rate[limit][direction] != RATE_UNLIMITED ? shape_bit(limit, direction) : 0;
        }
    }
    memset(job->own_pool, 0, sizeof job->own_pool);
    memset(job->standing, 0, sizeof job->standing);
    atomic_store_explicit(&job->shape, shape, memory_order_release);
}

struct job_terms job_terms(const struct job_record *job)
{
    struct job_terms terms = {.weight = job_weight(job), .priority = job_priority(job)};
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        for (int direction = UP; direction < DIRECTIONS; direction++)
            terms.rate[limit][direction] =
                min_u64(LOAD_RELAXED(&job->socket_limits[limit][direction].rate), RATE_MAX);
    return terms;
}

void job_set_limit(struct job_record *job, enum socket_limit limit, enum direction direction,
                   uint64_t rate, int64_t now_ns)
{
    rate_source_set_rate(&job->socket_limits[limit][direction], rate, now_ns);
    if (rate != RATE_UNLIMITED)
        atomic_fetch_or_explicit(&job->shape, shape_bit(limit, direction), memory_order_release);
}

void job_set_own_rate(struct job_record *job, enum direction direction, uint64_t rate,
                      int64_t now_ns)
{
    rate_source_set_rate(&job->own[direction], rate, now_ns);
    atomic_fetch_or_explicit(&job->shape, 1U << SHAPE_BITS, memory_order_release);
}

void job_board_count_up_to(struct job_board *board, uint32_t count)
{
    uint32_t seen = atomic_load(&board->count);
    while (seen < count && !atomic_compare_exchange_weak(&board->count, &seen, count))
        ;
}

void job_board_narrow(const struct job_board *board, struct job_terms *terms)
{
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        for (int direction = UP; direction < DIRECTIONS; direction++)
            terms->rate[limit][direction] =
                narrower_rate(terms->rate[limit][direction],
                              min_u64(atomic_load(&board->rate[limit][direction]), RATE_MAX));
}

unsigned job_board_lane_of_rule(struct job_board *board, unsigned rule)
{
    unsigned lane = LANE_FIRST_RULE;
    for (; lane < LANES; lane++) {
        uint32_t owner = 0;
        if (atomic_compare_exchange_strong(&board->rule_of_lane[lane], &owner, rule + 1) ||
            owner == rule + 1)
            break;
    }
    return lane;
}
