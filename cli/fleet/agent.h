// A host's side of the fleet: it watches the pool, claims a share and puts it in force. It has no
// clock and no connection of its own.
//
//     if (now_ns >= agent.step_due_ns) {
//         struct claim claim = agent_claim(&agent, now_ns);
//         if (the group answers) agent_accept(&agent, &grant, now_ns);
//     }
//     sleep until agent_tick(&agent, now_ns);
#ifndef CLI_FLEET_AGENT_H
#define CLI_FLEET_AGENT_H

#include "cli/fleet/demand.h"
#include "core/throttle/lease.h"

// A host that has not yet learnt the size of its group takes it to be this large.
#define HOSTS_ASSUMED 100

struct agent_direction {
    uint64_t rate;    // the group's
    uint64_t granted; // by the latest lease
    uint64_t share;   // in force
    struct demand demand;
    // Since the window began:
    uint64_t bytes_before;
    uint64_t waited_before_ns;
    double allowed_bytes;
};

struct agent {
    struct rate_source *sources;
    struct lease *lease;
    struct agent_direction directions[DIRECTIONS];
    int64_t revision;
    uint64_t hosts; // 0 until it is known
    int64_t sequence;
    int64_t claimed_ns;   // when the latest claim was made
    int64_t lease_end_ns; // counted from the claim, so it comes before the group's count ends
    int64_t step_due_ns;
    int64_t window_start_ns;
    int64_t window_end_ns;
    int64_t accounted_ns; // `allowed_bytes` reaches this far
};

// Leaves the limits alone until the first agent_accept or agent_tick.
void agent_init(struct agent *agent, struct rate_source sources[DIRECTIONS], struct lease *lease,
                const uint64_t rate[DIRECTIONS], int64_t now_ns);

// Carries on from an earlier agent of the same pool and group, whose last share was `share`.
void agent_inherit(struct agent *agent, const uint64_t share[DIRECTIONS], uint64_t hosts);

struct claim agent_claim(struct agent *agent, int64_t now_ns);

// `grant` answers the latest claim.
void agent_accept(struct agent *agent, const struct grant *grant, int64_t now_ns);

// Puts the share in force that is safe now. Returns when to come again.
int64_t agent_tick(struct agent *agent, int64_t now_ns);

// Lowers the pool to an idle host's floor, for good.
void agent_retire(struct agent *agent, int64_t now_ns);

#endif
