// The commands of group.lua. Each returns false on failure, with the reason in `why`.
#ifndef CLI_FLEET_GROUP_H
#define CLI_FLEET_GROUP_H

#include "cli/fleet/connection.h"
#include "cli/fleet/protocol.h"

extern const char group_script[];

bool group_hello(struct connection *connection, const char *group, struct text *why);

// `host_list` may be NULL. It comes back sorted by name.
bool group_step(struct connection *connection, const struct identity *identity,
                const struct claim *claim, struct grant *grant, struct host_list *host_list,
                struct text *why);

bool group_leave(struct connection *connection, const struct identity *identity, struct text *why);

// `*hosts` is 0, and nothing has changed, where the group has no live host.
bool group_set_rate(struct connection *connection, const char *group,
                    const uint64_t rate[DIRECTIONS], uint64_t *hosts, struct text *why);

#endif
