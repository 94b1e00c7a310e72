// How much a host wants in one direction, judged from what it used and how long it waited.
//
// A limited program never shows how much more it would take. So a host that presses against its
// share asks for a little more, then for more again, and then for all that it can get.
#ifndef CLI_FLEET_DEMAND_H
#define CLI_FLEET_DEMAND_H

#include "cli/fleet/protocol.h"

#define DEMAND_WINDOWS 6

// What happened since the last look.
struct window {
    double seconds;
    double waited_seconds; // summed over processes
    double bytes;
    double allowed_bytes;
};

// All zeros is an idle host.
struct demand {
    uint64_t rate;     // or DEMAND_ALL
    unsigned pressure; // windows in a row that pressed against the share
    bool was_idle;     // in the window before the newest
    unsigned count;
    double recent[DEMAND_WINDOWS]; // bytes per second, newest first
};

void demand_observe(struct demand *demand, const struct window *window);

#endif
