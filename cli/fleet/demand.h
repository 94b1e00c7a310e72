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

enum pressure {
    PRESSURE_NONE,
    PRESSURE_LOW,
    PRESSURE_HIGH,
};

// All zeros is an idle host.
struct demand {
    uint64_t rate; // or DEMAND_ALL
    enum pressure pressure;
    bool is_behind;                // programs were held back, and may catch up
    bool was_idle;                 // in the window before the newest
    double recent[DEMAND_WINDOWS]; // bytes per second, newest first
    unsigned count;                // of those that belong to the present level of use
};

void demand_observe(struct demand *demand, const struct window *window);

#endif
