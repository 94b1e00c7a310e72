// The rows that top shows, with the recent past of each. They form a tree: a pool has notes, rules,
// jobs and peers, and a job has processes. The machine has what is using the network.
#ifndef CLI_CTL_TOP_TOP_TABLE_H
#define CLI_CTL_TOP_TOP_TABLE_H

#include "cli/ctl/model/view.h"
#include "core/base/hash.h"

#define TOP_SAMPLE_NS (500 * NS_PER_MS)
#define HISTORY_LENGTH 64

// Rows of one parent come in this order.
enum row_kind {
    ROW_POOL,
    ROW_NOTE, // text alone
    ROW_RULE,
    ROW_JOB,
    ROW_PROCESS,
    ROW_PEER,
    ROW_MACHINE, // after the pools
    ROW_CONSUMER,
    ROW_OTHER,
};

// It has no padding, because it is hashed.
struct row_key {
    uint64_t inode; // the pool's
    uint32_t kind;
    uint32_t number; // of the note, the rule, the job, the process or the peer
};

struct sample {
    int64_t time_ns;
    uint64_t bytes[DIRECTIONS];
};

struct row {
    struct row_key key;
    char pool[POOL_NAME_MAX + 1]; // "" if it is in none
    char target[512];             // what --attach could limit in its place, or ""
    char text[256];
    char share[16]; // a job's priority and weight
    pid_t job_pid;  // of the job that it belongs to, or 0
    bool has_limit;
    uint64_t limit[DIRECTIONS]; // without one of its own, its parent's, for the units
    uint64_t bytes[DIRECTIONS];
    uint64_t rate[DIRECTIONS];
    struct sample samples[2];         // newest first
    uint64_t history[HISTORY_LENGTH]; // both directions together, newest first
    uint64_t ranked_rate;             // what it is sorted by
    uint64_t waited_ns;
    int64_t busy_until_ns;
    unsigned depth;
    size_t folded; // idle processes that have no row in sight
    struct row *children;
    struct row *next; // of the same parent
    UT_hash_handle hh;
};

// Set `only_pool`, or leave it "" for all, and zero the rest.
struct table {
    char only_pool[POOL_NAME_MAX + 1];
    bool shows_idle;
    bool shows_machine;
    struct row **rows; // those in sight, in the order shown
    size_t count;
    size_t pool_count;
    size_t process_count;
    struct row *pools;
    struct row *seen;   // all rows, by key
    struct row *unseen; // during a refresh, those that have not turned up again
    bool is_sampling;
};

// Reads the pools again. Rates and graphs move on only with `take_sample`. Rows that are still
// there keep their keys, but no pointer to a row stays good.
void table_refresh(struct table *table, bool take_sample);

// The rest is for top_rows.c, which says what rows a pool has, and top_traffic.c.
void table_add_pool(struct table *table, const struct view *view);
void table_add_traffic(struct table *table);

// The row of this round or the one before with that key, or a new one. A pool's parent is NULL,
// and so is the view of a row outside the pools.
struct row *table_row(struct table *table, struct row *parent, const struct view *view,
                      enum row_kind kind, size_t number);

// Takes a row's totals as they are now.
void table_record(const struct table *table, struct row *row, const uint64_t bytes[DIRECTIONS]);

// Likewise, where the rates have been measured elsewhere.
void table_record_rates(const struct table *table, struct row *row,
                        const uint64_t bytes[DIRECTIONS], const uint64_t rate[DIRECTIONS]);

#endif
