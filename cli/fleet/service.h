// Runs an agent against a real pool, Redis and clock, until a signal ends it.
#ifndef CLI_FLEET_SERVICE_H
#define CLI_FLEET_SERVICE_H

#include "cli/fleet/connection.h"
#include "cli/fleet/protocol.h"
#include "core/shared/shared.h"

struct service_config {
    struct connection *connection;
    struct shared_pool *pool; // joined as AGENT_PROGRAM
    bool created_pool;
    struct identity identity; // without an id
    uint64_t rate[DIRECTIONS];
};

// Logs what happens. Returns false, with the reason in `why`, if it could not start.
bool service_run(const struct service_config *config, struct text *why);

#endif
