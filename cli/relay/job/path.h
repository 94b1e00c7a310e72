// Which slow networks lie between the job and a peer. Each pool may have one, and its rules and
// exceptions change that one alone.
#ifndef CLI_RELAY_JOB_PATH_H
#define CLI_RELAY_JOB_PATH_H

#include "core/network/delay_line.h"
#include "core/network/network_state.h"
#include "core/network/trace.h"
#include "core/throttle/throttle.h"

struct path {
    unsigned pools; // a bit for each; none for a peer that is free of them all
    int rule[POOLS_MAX];
    struct endpoint peer;
};

extern struct line_store paths_store;

// The job's own, which its launcher loads. Without times where it has none.
extern struct trace paths_traces[DIRECTIONS];

// The throttle need not have its pools yet.
void paths_open(const struct throttle *throttle);

// It moves on when a path, or what happens on one, may have changed.
uint32_t paths_news(void);

// How often to look at that, since no event tells of it. 0 where the next activity will do.
int64_t paths_news_period_ns(void);

// As policy_find_name, in every pool.
bool paths_find_name(bool (*visit)(const char *pattern, const void *context), const void *context);

// Whether any pool has a slow network now. All else here is for when one has, or had.
bool paths_are_slow(void);

struct path path_to(const struct endpoint *peer);

// As they are now.
struct conditions path_conditions(struct path path);

// Whether one of them is a preset, which stands for a link with a speed of its own.
bool path_has_link(struct path path);

// NULL where it has none.
struct trace *path_trace(struct path path, enum direction direction);

// The fault of a connection with these dice: the innermost that it draws, from `*pool`.
struct fault path_fault(struct path path, struct dice dice, unsigned *pool);

// Connections from before this are to be reset, by `*pool`. 0 for none.
int64_t path_reset_ns(struct path path, unsigned *pool);

// For --summary. A connection is not counted again where it keeps the rule that it had `before`,
// which may be NULL.
void path_count_connection(struct path path, const struct path *before);
void path_count_failed_connect(struct path path);
void path_count_fault(struct path path, unsigned pool);
void path_count_bytes(struct path path, const struct route *route, enum direction direction,
                      uint64_t bytes);

// For the job's next socket of that transport, so that a seed repeats a run that makes its sockets
// in the same order.
struct dice paths_next_dice(enum transport transport);

#endif
