// The limits that hold a job beside its pool's: those that it typed, and those of `set --job`.
#ifndef CLI_CTL_MODEL_OWN_LIMITS_H
#define CLI_CTL_MODEL_OWN_LIMITS_H

#include "cli/ctl/base/labels.h"
#include "core/shared/shared.h"

struct own_limits {
    char pool[JOB_NAME_SIZE];  // the unnamed one that has them, or ""
    uint64_t rate[DIRECTIONS]; // as of now, and with those of the jobs around it in the same pool
    uint64_t quota, quota_left;
    uint64_t quota_rate[DIRECTIONS]; // past the pool's quota; 0 if it has none of its own
    unsigned parts;
    struct label label; // "down 100 KiB/s, a timetable, except lan", or ""
};

void own_limits_read(struct own_limits *own, const struct shared_pool *pool, uint32_t job);

// Those that a pool with a job's own limits has.
unsigned own_pool_parts(const struct shared_pool *own_pool);

// False if the job has no such pool.
bool own_pool_open(struct shared_pool *own_pool, const struct shared_pool *pool, uint32_t job);

#endif
