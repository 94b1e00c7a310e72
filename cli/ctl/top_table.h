// The rows that top shows, with the recent past of each.
#ifndef CLI_CTL_TOP_TABLE_H
#define CLI_CTL_TOP_TABLE_H

#include "cli/ctl/view.h"
#include "core/base/hash.h"

#define TOP_SAMPLE_NS (500 * NS_PER_MS)
#define HISTORY_LENGTH 64

enum row_kind {
    ROW_POOL,
    ROW_FLEET,
    ROW_QUOTA,
    ROW_RULE,
    ROW_PROCESS,
};

// It has no padding, because it is hashed.
struct row_key {
    uint64_t inode; // the pool's
    uint32_t kind;
    uint32_t number; // of the rule or the process
};

struct sample {
    int64_t time_ns;
    uint64_t bytes[DIRECTIONS];
};

struct row {
    struct row_key key;
    char pool[POOL_NAME_MAX + 1];
    char text[256];
    uint64_t limit[DIRECTIONS]; // for a pool or a rule
    uint64_t bytes[DIRECTIONS];
    uint64_t rate[DIRECTIONS];
    struct sample samples[2];         // newest first
    uint64_t history[HISTORY_LENGTH]; // both directions together, newest first
    UT_hash_handle hh;
};

// Set `only_pool`, or leave it "" for all, and zero the rest.
struct table {
    char only_pool[POOL_NAME_MAX + 1];
    struct row **rows; // in the order shown
    size_t count;
    size_t pool_count;
    size_t process_count;
    struct row *seen;   // the same rows, by key
    struct row *unseen; // during a refresh, those that have not turned up again
    bool is_sampling;
};

// Reads the pools again. Rates and graphs move on only with `take_sample`. Rows that are still
// there keep their keys, but no pointer to a row stays good.
void table_refresh(struct table *table, bool take_sample);

void table_free(struct table *table);

#endif
