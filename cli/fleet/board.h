// What an agent publishes in its pool, for `status` and for the agent that comes after it.
#ifndef CLI_FLEET_BOARD_H
#define CLI_FLEET_BOARD_H

#include "cli/fleet/protocol.h"
#include "core/shared/shared.h"

// An agent's name among the pool's members.
#define AGENT_PROGRAM "bwthrottlectl-fleet"

// A stored format, alike for 32-bit and 64-bit programs. Any change needs a new BOARD_VERSION.
struct board {
    _Alignas(8) uint64_t rate[DIRECTIONS]; // the group's
    uint64_t share[DIRECTIONS];
    uint64_t hosts;       // 0 until it is known
    int64_t host_list_ns; // when the list of hosts was fetched
    struct identity identity;
    uint8_t is_connected;
    uint8_t keeps_pool; // the pool is persistent only for the agent's sake
    struct host_list host_list;
};

// The pid of the pool's agent, or 0 if none is running.
pid_t board_agent(const struct shared_pool *pool);

// Makes this process, a member, the pool's one agent. Returns 0, or the pid of the one there is.
pid_t board_claim(const struct shared_pool *pool);

// For the agent alone.
void board_publish(const struct shared_pool *pool, const struct board *board);
void board_clear(const struct shared_pool *pool);

// False if there is none, or one of another version. Its counts and strings are safe to use.
bool board_read(const struct shared_pool *pool, struct board *board);

#endif
