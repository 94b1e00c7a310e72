// All the limits of one process: what the shim and the relay both ask.
#ifndef CORE_THROTTLE_H
#define CORE_THROTTLE_H

#include "core/ledger.h"
#include "core/refiller.h"
#include "core/route.h"

// A process obeys one pool, and one more for each launcher around its own.
#define SCOPES_MAX 5

// One pool, as this process holds it.
struct scope {
    struct ledger *ledger;
    const struct policy *policy;
    bool shared;
    struct limiter main[DIRECTIONS];
};

struct throttle {
    struct refiller refiller; // its `meter` may be pointed into a shared pool
    struct meter own_meter;
    const struct settings *settings;
    unsigned scope_count;
    struct scope scopes[SCOPES_MAX]; // innermost first
};

// Then add the scopes, innermost first, before the first route is opened. All arguments must
// outlive the throttle.
void throttle_init(struct throttle *throttle, const struct settings *settings,
                   const struct host *host);
bool throttle_add_private_scope(struct throttle *throttle); // from the settings
bool throttle_add_shared_scope(struct throttle *throttle, struct ledger *ledger,
                               const struct policy *policy);

// In a forked child: it keeps the limits, but none of the parent's tokens, queues or counts.
// `torn` says that another thread held the lock, so that no list or table can be trusted.
void throttle_forked(struct throttle *throttle, bool torn);

// At exit: hands unused tokens back to the shared sources. Needs no lock.
void throttle_flush(struct throttle *throttle);

#endif
