// A pool's jobs, their socket limits and their busiest peers, as they are shown.
#ifndef CLI_CTL_MODEL_JOBS_H
#define CLI_CTL_MODEL_JOBS_H

#include "cli/ctl/base/labels.h"
#include "cli/ctl/model/own_limits.h"
#include "core/shared/shared.h"

#define PEERS_SHOWN 10

struct listed_peer {
    uint64_t key;
    uint8_t address[16];
    const struct shared_job *job;
    uint64_t bytes[DIRECTIONS];
};

struct job_list {
    size_t count;
    struct shared_job jobs[JOBS_MAX]; // by pid
    struct own_limits own[JOBS_MAX];  // of each
    // The widest that any job has, or without jobs what the next one gets.
    uint64_t rate[SOCKET_LIMITS][DIRECTIONS];
    bool differs[SOCKET_LIMITS]; // from job to job
    size_t recent_peers;         // all that have had traffic lately
    size_t peer_count;
    struct listed_peer peers[PEERS_SHOWN]; // the busiest of those, in that order
};

// "per-conn" and "per_conn", and so on.
extern const char *const socket_limit_flags[SOCKET_LIMITS];
extern const char *const socket_limit_keys[SOCKET_LIMITS];

void job_list_read(struct job_list *list, const struct shared_pool *pool);

static inline const struct own_limits *job_list_own(const struct job_list *list,
                                                    const struct shared_job *job)
{
    return &list->own[job - list->jobs];
}

// NULL if it is not listed.
const struct shared_job *job_list_find(const struct job_list *list, uint32_t id);

// "1 MiB/s" where both are the same, or else "1 MiB/s up, unlimited down".
struct label rate_pair_label(const uint64_t rate[DIRECTIONS]);

struct label address_label(const uint8_t address[16]);

#endif
