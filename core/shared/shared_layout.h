// The stored layout of a shared pool. docs/design/formats.md describes it.
//
// It holds no pointers, is alike for 32-bit and 64-bit programs, and may contain anything: every
// reader checks or clamps what it takes. It grows into reserved space or past its end, with a bit
// in the pool state's `required` for whatever an earlier release may not ignore.
#ifndef CORE_SHARED_SHARED_LAYOUT_H
#define CORE_SHARED_SHARED_LAYOUT_H

#include "core/throttle/pool_state.h"
#include "core/tokens/peer_table.h"
#include "core/tokens/refiller.h"

#define SHARED_MAGIC "bwthrotl"
#define SHARED_VERSION 3
#define SHARED_SLOTS JOB_BOARD_SLOTS
#define SHARED_BOARD_HEAD_WORDS 2 // an agent sets one of these before any other
#define MEMBER_NAME_SIZE JOB_NAME_SIZE
#define SHARED_JOB_WARNINGS 8

// The bits of `state`. Every join adds STATE_JOIN, so a pool cannot end under a joiner.
#define STATE_ENDED UINT64_C(1)
#define STATE_PERSISTENT UINT64_C(2) // it outlasts its members, for `set` or for a fleet agent
#define STATE_KEPT UINT64_C(8)       // for `set`, so its limits belong in the store
#define STATE_STORED UINT64_C(16)    // and have been put there
#define STATE_OF_A_JOB UINT64_C(32)  // it has limits from the job that started it
#define STATE_RATE_IS_THE_USERS UINT64_C(64) // but its main limit is no longer one of those
#define STATES_OF_KEEPING (STATE_PERSISTENT | STATE_KEPT | STATE_STORED)
#define STATE_JOIN UINT64_C(256)

struct shared_header {
    char magic[8];
    uint32_t version;
    uint32_t unnamed; // a launcher made the name up, so nobody will give it again
    _Alignas(8) _Atomic uint64_t state;
    _Atomic uint64_t arrivals; // members in the middle of an exec: deadline in ms << 16 | count
    uint32_t text_length[POLICY_TEXTS];
    uint32_t rule_count;
    uint64_t origin; // in a surrogate, which pool it stands for; else 0
    _Atomic uint32_t
        said[SHARED_JOB_WARNINGS]; // for each warning, a stamp of the job that gave it last
    uint64_t birth;                // a stamp that the copies of a deleted file inherit
    _Atomic uint64_t handed_taken, handed_spent; // of the quota, by this file to its copy
    int32_t awaited_pid; // in a copy: it keeps its counts for as long as this process lives
    char outer[POOL_NAME_MAX + 1]; // if it holds a job's own limits, the pool that the job named
    char reserved[139 - POOL_NAME_MAX];
};

// In a slot's `depth`: a relay carries the member's traffic.
#define SLOT_IS_RELAYED (UINT32_C(1) << 31)

// Slot N is in use while a lock is held on byte N of the file.
struct shared_slot {
    struct meter meter;
    _Atomic int32_t pid;
    _Atomic uint32_t depth; // how many of the member's pools lie around this one
    char name[MEMBER_NAME_SIZE];
};

struct shared_page {
    struct shared_header header;
    struct shared_slot slots[SHARED_SLOTS];
    struct pool_state pool_state;
    // Neither has space in the file system until it is needed.
    struct job_record jobs[JOBS_MAX];
    union {
        struct peer_table peers;
        char peers_room[2560 * 1024];
    };
};

// The file may end here under `ulimit -f`, and grows as far as it can when more is needed.
#define SHARED_LEAST_SIZE offsetof(struct shared_page, jobs[2])
// The part of the pool state that follows the fleet's board.
#define SHARED_ROOMS_OFFSET offsetof(struct shared_page, pool_state.pid_namespace_of_slot)
#define SHARED_ROOMS_SIZE (offsetof(struct shared_page, jobs) - SHARED_ROOMS_OFFSET)

#endif
