// Finding the pool that a command is about.
#ifndef CLI_CTL_MODEL_TARGET_H
#define CLI_CTL_MODEL_TARGET_H

#include "cli/ctl/base/common.h"

// A pool as the user gave it.
struct target {
    pid_t pid; // of a member, or 0
    // If the member's job has limits of its own, their pool is meant where it has these parts.
    unsigned parts;
    char name[POOL_NAME_MAX + 1];
};

bool target_parse(const char *typed, struct target *target, struct text *why);

// On SHARED_MISSING too, `why` says so.
enum shared_result target_open(const struct target *target, struct shared_pool *pool,
                               struct text *why);

// Like shared_open, but a pool that is not running is found too if it has a cap.
enum shared_result open_to_show(struct shared_pool *pool, const char *name, struct text *why);

// Parses and opens, for a command that needs the pool. Returns 0, or complains and returns the
// status. The first needs it to be running.
int open_or_complain(const char *typed, struct shared_pool *pool);
int open_to_show_or_complain(const char *typed, struct shared_pool *pool);

// A question if another pool has nearly this name, or else "".
struct label suggest_pool(const char *name);

// Visits this user's pools, and those that are stored, in the order of their names.
void each_pool_name(void (*visit)(const char *name, void *context), void *context);

#endif
