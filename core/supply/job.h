// The jobs of a pool. All of it is part of the shared pool's stored layout, and any bit pattern in
// it is safe.
#ifndef CORE_SUPPLY_JOB_H
#define CORE_SUPPLY_JOB_H

#include "core/base/base.h"
#include "core/supply/rate_source.h"

// The first record is for all the jobs that find no other free.
#define JOBS_MAX 1024
#define JOB_NAME_SIZE 24
#define JOB_BOARD_SLOTS 1024

// Jobs share each rate source in a lane of its own. Rules get theirs as they come into use.
enum {
    LANE_MAIN,
    LANE_AFTER_QUOTA,
    LANE_FIRST_RULE,
    LANES = 16,
};

// A job buys some tokens by timestamps of its own.
enum job_time {
    TIME_PAST_QUOTA,
    TIME_INSIDE_MAIN, // from here on, for connections with both ends in the job
    TIME_INSIDE_OWN,
    TIME_INSIDE_RULES, // which share the rest
    JOB_TIMES = 6,
};

// Traffic, of one process or of many.
struct meter {
    _Alignas(8) _Atomic uint64_t bytes[DIRECTIONS];
    _Atomic uint64_t waited_ns[DIRECTIONS]; // time in which at least one flow waited
};

// How one job stands in one lane. The first three only count up, and wrap.
struct standing {
    _Alignas(8) _Atomic uint64_t service; // the source's time that it has had, over its weight
    _Atomic uint64_t tickets_ns;          // the time that its processes have lined up for
    _Atomic uint64_t called_ns;           // how far that line has been served
    _Atomic int64_t active_until_ns;
    _Atomic int64_t eager_until_ns; // it had to wait, and will probably ask again at once
};

struct job_record {
    _Alignas(8) _Atomic uint32_t id; // a serial number times JOBS_MAX, plus the record's index
    _Atomic int32_t pid;             // of its first process
    _Atomic uint32_t weight;
    _Atomic uint32_t priority;
    _Atomic uint32_t shape;  // a bit for each socket limit and direction that has ever been set
    _Atomic uint32_t parent; // the job of this pool inside which it started, or 0
    _Atomic int64_t expected_until_ns; // a member is in the middle of an exec
    char name[JOB_NAME_SIZE];
    struct meter departed; // of members that count in an inner pool, or whose slots were reused
    struct meter sum;      // of all that it has started, in inner jobs and pools too
    _Atomic uint32_t is_summed; // `sum` is kept up. Set before the job has a second process
    _Atomic uint32_t arrivals;  // members that are awaited, up to `expected_until_ns`
    // These hold the limit alone. Each socket and each peer has a timestamp of its own.
    struct rate_source socket_limits[SOCKET_LIMITS][DIRECTIONS];
    // What `set --job` gave a job that has no pool of its own.
    struct rate_source own[DIRECTIONS];
    _Atomic int64_t spent_until_ns[JOB_TIMES][DIRECTIONS];
    // Its socket limits, before those that were set for every job. Then its own QUOTA_RATE, on
    // show.
    _Atomic uint64_t own_socket_rate[SOCKET_LIMITS][DIRECTIONS];
    _Atomic uint64_t quota_rate[DIRECTIONS];
    char own_pool[JOB_NAME_SIZE];   // the name of the pool with its own limits, or ""
    _Atomic uint32_t pid_namespace; // the inode of that in which `pid` counts
    uint32_t reserved;
    struct standing standing[LANES][DIRECTIONS];
};

struct lane {
    _Alignas(8) _Atomic uint64_t level[PRIORITIES]; // the service at which the latest turn began
    _Atomic int64_t ration_due_ns[PRIORITIES];      // when it may next pass the higher priorities
    uint64_t reserved[2];
};

struct job_board {
    _Alignas(8) _Atomic uint32_t count; // records that have ever been used
    _Atomic uint32_t serial;
    _Atomic uint32_t has_peers; // the peer table has its space
    uint32_t reserved[13];
    _Atomic uint64_t rate[SOCKET_LIMITS][DIRECTIONS]; // set by hand, and so for later jobs too
    uint64_t reserved_after_rates[2];
    _Atomic uint32_t rule_of_lane[LANES]; // counted from 1
    struct lane lanes[LANES][DIRECTIONS];
    _Atomic uint32_t job_of_slot[JOB_BOARD_SLOTS]; // ids
};

static inline uint32_t job_weight(const struct job_record *job)
{
    return (uint32_t)max_u64(1, min_u64(LOAD_RELAXED(&job->weight), WEIGHT_MAX));
}

static inline enum priority job_priority(const struct job_record *job)
{
    return (enum priority)min_u64(LOAD_RELAXED(&job->priority), PRIORITY_HIGH);
}

static inline unsigned job_count(const struct job_board *board)
{
    return (unsigned)min_u64(atomic_load_explicit(&board->count, memory_order_acquire), JOBS_MAX);
}

#define SHAPE_BITS (SOCKET_LIMITS * DIRECTIONS)

static inline uint32_t shape_bit(enum socket_limit limit, enum direction direction)
{
    return 1U << (limit * DIRECTIONS + direction);
}

static inline bool shape_has(uint32_t shape, enum socket_limit limit)
{
    return (shape & (shape_bit(limit, UP) | shape_bit(limit, DOWN))) != 0;
}

static inline uint32_t job_shape(const struct job_record *job)
{
    return atomic_load_explicit(&job->shape, memory_order_acquire) & ((1U << SHAPE_BITS) - 1);
}

static inline bool job_has_own_rate(const struct job_record *job)
{
    return atomic_load_explicit(&job->shape, memory_order_acquire) >> SHAPE_BITS & 1;
}

// Starts a record afresh, but for its id, pid, parent and name.
void job_init(struct job_record *job, const struct job_terms *terms, struct burst burst);

// As they are now.
struct job_terms job_terms(const struct job_record *job);

void job_set_limit(struct job_record *job, enum socket_limit limit, enum direction direction,
                   uint64_t rate, int64_t now_ns);

void job_set_own_rate(struct job_record *job, enum direction direction, uint64_t rate,
                      int64_t now_ns);

// Counts that many records as used, unless more are.
void job_board_count_up_to(struct job_board *board, uint32_t count);

// Adds the socket limits that were set for every job.
void job_board_narrow(const struct job_board *board, struct job_terms *terms);

// LANES if every lane is taken.
unsigned job_board_lane_of_rule(struct job_board *board, unsigned rule);

#endif
