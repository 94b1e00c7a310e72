// Which slow networks lie between the job and a peer. Each pool may have one, and its exceptions
// free a peer from that one alone.
#ifndef CLI_RELAY_JOB_PATH_H
#define CLI_RELAY_JOB_PATH_H

#include "core/network/delay_line.h"
#include "core/network/network_state.h"
#include "core/throttle/throttle.h"

struct path {
    unsigned pools; // a bit for each; none for a peer that is free of them all
};

extern struct line_store paths_store;

// The throttle need not have its pools yet.
void paths_open(const struct throttle *throttle);

// Whether any pool has a slow network now. All else here is for when one has, or had.
bool paths_are_slow(void);

struct path path_to(const struct endpoint *peer);

// As they are now.
struct conditions path_conditions(struct path path);

// Whether one of them is a preset, which stands for a link with a speed of its own.
bool path_has_link(struct path path);

// For the job's next socket of that transport, so that a seed repeats a run that makes its sockets
// in the same order.
struct dice paths_next_dice(enum transport transport);

#endif
