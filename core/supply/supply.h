// Where a limiter buys its time: a timestamp, and its share among others who buy there.
#ifndef CORE_SUPPLY_SUPPLY_H
#define CORE_SUPPLY_SUPPLY_H

#include "core/supply/share.h"

struct supply;
typedef _Atomic int64_t *timestamp_finder(struct supply *supply, struct pace pace, int64_t now_ns);

struct supply {
    _Atomic int64_t *_Atomic spent_until_ns;
    // For a timestamp that can move, as a peer's does. It is asked before each purchase.
    timestamp_finder *_Atomic find;
    struct share share;
};

// Without the lock. Each is its namesake in rate_source.h, less what is owed to other processes.
// `slice_ns` is one turn. Where nothing is owed, a taker may reach `ahead_ns` into the future.
int64_t supply_slack_ns(struct supply *supply, struct pace pace, int64_t now_ns);
int64_t supply_take_ns(struct supply *supply, struct pace pace, int64_t slice_ns, int64_t now_ns,
                       int64_t ahead_ns, uint64_t least, uint64_t most);
void supply_restore(struct supply *supply, int64_t duration_ns);

// The slack of a process that has the timestamp to itself. Negative if another has reserved time,
// is in line, or belongs to another job that is active.
int64_t supply_lone_slack_ns(struct supply *supply, struct pace pace, int64_t now_ns);

// Out of turn: for bytes that have passed, or after supply_ask.
int64_t supply_reserve(struct supply *supply, struct pace pace, int64_t slice_ns, int64_t now_ns,
                       int64_t duration_ns);

// Locked. See share_ask.
int64_t supply_ask(struct supply *supply, struct pace pace, int64_t now_ns, int64_t duration_ns);

#endif
