// What a host and its group tell each other. group.lua is the other end.
#ifndef CLI_FLEET_PROTOCOL_H
#define CLI_FLEET_PROTOCOL_H

#include <stdbool.h>

#include "core/base/limit.h"
#include "core/throttle/lease.h"

#define FLEET_STEP_NS (400 * NS_PER_MS)
// A renewal must be back before the lease that it renews has run out.
#define FLEET_TIMEOUT_NS (LEASE_NS / 2)

#define FLEET_HOSTS_MAX 1000
#define FLEET_NAME_MAX 64 // bytes, of a group or a host
#define FLEET_ID_LENGTH 16

#define DEMAND_ALL RATE_MAX
#define REVISION_NONE INT64_C(-1)

// Names may repeat; the id tells hosts apart.
struct identity {
    char group[FLEET_NAME_MAX + 1];
    char host[FLEET_NAME_MAX + 1];
    char id[FLEET_ID_LENGTH + 1];
};

struct claim {
    int64_t sequence; // rises, so that a claim that was held up cannot undo a later one
    int64_t revision; // of `rate`
    uint64_t rate[DIRECTIONS];
    uint64_t share[DIRECTIONS]; // in force; 0 for none yet, or where the rate is unlimited
    uint64_t demand[DIRECTIONS];
};

struct grant {
    int64_t revision;
    uint64_t rate[DIRECTIONS];
    uint64_t share[DIRECTIONS];
    uint64_t hosts; // with those that were lost
    uint64_t server_ms;
    bool settling; // there may be more hosts
    bool is_short; // more is coming, once others have lowered their shares
};

// Part of the board's stored layout.
struct listed_host {
    _Alignas(8) uint64_t share[DIRECTIONS];
    uint64_t demand[DIRECTIONS];
    char name[FLEET_NAME_MAX + 1];
    char id[FLEET_ID_LENGTH + 1];
    uint8_t is_lost;
};

struct host_list {
    _Alignas(8) uint64_t count;
    struct listed_host hosts[FLEET_HOSTS_MAX];
};

#endif
