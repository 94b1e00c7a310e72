// A limit as the user states it, and the units that go with it.
#ifndef CORE_BASE_LIMIT_H
#define CORE_BASE_LIMIT_H

#include <stdbool.h>
#include <stdint.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define NEVER_NS INT64_MAX

// Rates are whole bytes per second.
#define RATE_UNLIMITED UINT64_C(0)
#define RATE_MAX (UINT64_C(1) << 40)
#define RATE_PAUSED UINT64_MAX
#define RATE_AUTO (UINT64_MAX - 1) // only as a pool's main limit is given; no source ever has it

// A process obeys one pool, and one more for each launcher around its own.
#define POOLS_MAX 5

enum direction {
    UP,
    DOWN,
    DIRECTIONS,
};

// The limits that a job sets for each of its sockets and peers. The numbers are stored.
enum socket_limit {
    PER_CONN,
    PER_HOST,
    PER_CLIENT,
    SOCKET_LIMITS,
};

// Likewise.
enum priority {
    PRIORITY_LOW,
    PRIORITY_NORMAL,
    PRIORITY_HIGH,
    PRIORITIES,
};

#define WEIGHT_MAX 1000

// What a job asks of its pool.
struct job_terms {
    uint64_t weight;
    uint64_t priority;
    uint64_t rate[SOCKET_LIMITS][DIRECTIONS];
};

#define JOB_TERMS_DEFAULT ((struct job_terms){.weight = 1, .priority = PRIORITY_NORMAL})

// Whether either direction is limited.
static inline bool rates_limit(const uint64_t rate[DIRECTIONS])
{
    return rate[UP] != RATE_UNLIMITED || rate[DOWN] != RATE_UNLIMITED;
}

static inline bool terms_limit(const struct job_terms *terms)
{
    return rates_limit(terms->rate[PER_CONN]) || rates_limit(terms->rate[PER_HOST]) ||
           rates_limit(terms->rate[PER_CLIENT]);
}

static inline uint64_t narrower_rate(uint64_t a, uint64_t b)
{
    if (a == RATE_PAUSED || b == RATE_PAUSED)
        return RATE_PAUSED;
    return a == RATE_UNLIMITED || (b != RATE_UNLIMITED && b < a) ? b : a;
}

// What may pass at once after a quiet spell. At most one field is set; none means the default.
struct burst {
    uint64_t bytes;
    uint64_t duration_ns;
};

#define BURST_DEFAULT_NS (50 * NS_PER_MS)
#define BURST_DEFAULT_MIN_BYTES 512

#define DEVICE_NAME_SIZE 16

// QUOTA_DIRECTION and QUOTA_DEVICE. It is stored. All zeros counts everything.
struct quota_scope {
    _Alignas(8) uint64_t skipped;  // a bit for each direction that is not counted
    char device[DEVICE_NAME_SIZE]; // filled up with zeros
};

// AUTO_MIN, AUTO_MAX and AUTO_DELAY. 0 means the default.
struct auto_bounds {
    uint64_t least;
    uint64_t most;
    uint64_t delay_ns;
};

#define AUTO_LEAST_DEFAULT (UINT64_C(16) * 1024)
#define AUTO_DELAY_DEFAULT_NS (15 * NS_PER_MS)
#define AUTO_BURST_NS (12 * NS_PER_MS) // of an upload, unless one is set
#define AUTO_DELAY_LEAST_NS NS_PER_MS
#define AUTO_DELAY_MOST_NS NS_PER_S

// Under `auto` a turn is at least two packets, which a peer acknowledges at once. It would sit on
// one for 40 ms, and that looks like a queue.
#define AUTO_TURN_BYTES 2920
#define AUTO_READ_AHEAD_BYTES (4 * AUTO_TURN_BYTES) // what a receive may take beyond its tokens

#endif
